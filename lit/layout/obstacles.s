// What keeps code from moving. Each case has a patch that adds bytes.

// RUN: %refusals 1-11 | %check

.include "layout.inc"
kernel k, sgprs=34
  grow
.if CASE == 1
site: s_cbranch_scc0 0x4000
// CHECK: k at <site>: `s_cbranch_scc0 16384`: its target is not the start of an instruction, so the code cannot move

.elseif CASE == 2
site: s_call_i64 s[2:3], 0
// CHECK: k at <site>: `s_call_i64 s[2:3], 0`: it calls the next instruction to get its address, so the code cannot move

.elseif CASE == 3
  // The load's own offset would have to grow.
site: s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 12
  s_load_b32 s4, s[2:3], 8
  grow
// CHECK: k at <site>: `s_get_pc_i64 s[2:3]`: something is loaded through an address among instructions, so the code cannot move

.elseif CASE == 4
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 12
  s_add_nc_u64 s[2:3], s[2:3], s[0:1]
site: s_set_pc_i64 s[2:3]
// CHECK: k at <site>: `s_set_pc_i64 s[2:3]`: its target is an address plus a run-time offset, so the code cannot move

.elseif CASE == 5
  s_get_pc_i64 s[2:3]
site: v_mov_b32 v1, s2
// CHECK: k at <site>: `v_mov_b32_e32 v1, s2`: it uses the program counter with no constant added, so the code cannot move

.elseif CASE == 6
  s_get_pc_i64 s[2:3]
site: s_swap_pc_i64 s[30:31], s[0:1]
// CHECK: k at <site>: `s_swap_pc_i64 s[30:31], s[0:1]`: the program counter is passed on to other code, so the code cannot move

.elseif CASE == 7
site: s_get_pc_i64 s[2:3]
  s_cbranch_execz 1f
  s_sub_nc_u64 s[2:3], s[2:3], 4
  s_set_pc_i64 s[2:3]
1:
// CHECK: k at <site>: `s_get_pc_i64 s[2:3]`: it forms several addresses, or one beyond a branch, with no constant to correct, so the code cannot move

.elseif CASE == 8
  s_get_pc_i64 s[2:3]
  s_cbranch_execz site
  s_get_pc_i64 s[2:3]
site: s_add_nc_u64 s[2:3], s[2:3], 4
// CHECK: k at <site>: `s_add_nc_u64 s[2:3], s[2:3], 4`: it adds one constant to several program counters, so the code cannot move

.elseif CASE == 9
  s_cbranch_execz 1f
site: .long 0xffffffff
1:
// CHECK: k at <site>: `.long 0xffffffff`: this is no known instruction, so no rule can make it fit for A0

.elseif CASE == 10
  // The counter is copied or not at each of 11 branches, so 2,048 paths run through what follows.
site: s_get_pc_i64 s[2:3]
  .set .Lpair, 4
  .rept 11
    s_cbranch_execz 1f
    s_mov_b64 s[.Lpair:.Lpair + 1], s[2:3]
  1:.set .Lpair, .Lpair + 2
  .endr
  nops 600
// CHECK: k at <site>: `s_get_pc_i64 s[2:3]`: program counters stay in registers along too many paths to follow, so the code cannot move

.else
  // Both halves of the pair come from the low half of one address.
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 12
  s_add_co_u32 s3, s2, 4
site: s_set_pc_i64 s[2:3]
  s_nop 1
// CHECK: k at <site>: `s_set_pc_i64 s[2:3]`: one computed address leads to several jump targets, so the code cannot move
.endif
  s_endpgm
end k
metadata
