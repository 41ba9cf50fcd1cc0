// What keeps code from moving. Each case has a patch that adds bytes.

// RUN: %refusals 1-5 | %check
// RUN: LINK=-r %refusals 6-9 | %check --check-prefix=RELOCATABLE
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %refusals 10 --entry-placement inline \
// RUN:   | %check --check-prefix=UNKNOWN

// Once linked, the counters of the relocatable cases keep their values, as does one that is copied
// along too many paths to follow.
// RUN: %quietly 6-9
// RUN: %quietly 11

.include "layout.inc"
kernel k, sgprs=34
  grow
.if CASE == 1
site: s_cbranch_scc0 0x4000
// CHECK: k at <site>: `s_cbranch_scc0 16384`: its target is not the start of an instruction, so the code cannot move

.elseif CASE == 2
site: s_call_i64 s[2:3], 0
  v_mov_b64 v[0:1], s[2:3]
// CHECK: k at <site>: `s_call_i64 s[2:3], 0`: its return address is used for more than to return, so the code cannot move

.elseif CASE == 3
  // The callee skips an instruction of its caller.
site: s_call_i64 s[2:3], 1f
  grow
  s_endpgm
1:s_add_nc_u64 s[2:3], s[2:3], 8
  s_set_pc_i64 s[2:3]
// CHECK: k at <site>: `s_call_i64 s[2:3], 3`: its return address is used for more than to return, so the code cannot move

.elseif CASE == 4
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 12
site: s_load_b32 s4, s[2:3], 8
  grow
// CHECK: k at <site>: `s_load_b32 s4, s[2:3], 0x8`: it loads from among instructions, so the code cannot move

.elseif CASE == 5
site: s_nop 1
  .type table,@object
table: s_nop 2
  end table
// CHECK: k at <site>: `s_nop 1`: it runs on into data, so the code cannot move

.elseif CASE == 6
site: s_get_pc_i64 s[2:3]
  v_mov_b32 v1, s2
// RELOCATABLE: k at <site>: `s_get_pc_i64 s[2:3]`: it uses the program counter with no constant added, so the code cannot move

.elseif CASE == 7
site: s_get_pc_i64 s[2:3]
  s_sub_nc_u64 s[4:5], s[2:3], 4
  s_sub_nc_u64 s[2:3], s[2:3], 12
  v_add_nc_u64 v[0:1], s[2:3], s[4:5]
// RELOCATABLE: k at <site>: `s_get_pc_i64 s[2:3]`: it forms several addresses, with no constant to correct, so the code cannot move

.elseif CASE == 8
  s_get_pc_i64 s[2:3]
  s_cbranch_execz site
  s_get_pc_i64 s[2:3]
site: s_add_nc_u64 s[2:3], s[2:3], 4
  v_mov_b64 v[0:1], s[2:3]
// RELOCATABLE: k at <site>: `s_add_nc_u64 s[2:3], s[2:3], 4`: it adds one constant to several program counters, so the code cannot move

.elseif CASE == 9
site: s_get_pc_i64 s[2:3]
0:s_add_nc_u64 s[2:3], s[2:3], 2f - 0b
  s_cbranch_execz 1f
  s_set_pc_i64 s[2:3]
1:s_add_nc_u64 s[2:3], s[2:3], 8
  s_set_pc_i64 s[2:3]
2:grow
// RELOCATABLE: k at <site>: `s_get_pc_i64 s[2:3]`: one computed address leads to several jump targets, so the code cannot move

.elseif CASE == 10
  s_cbranch_execz 1f
site: .long 0xffffffff
1:s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 4
// UNKNOWN: k at <site>: `.long 0xffffffff`: this is no known instruction, and its function must be laid out again

.else
  // The counter is copied or not at each of 11 branches, so 2,048 paths run through what follows.
  s_get_pc_i64 s[2:3]
  .set .Lpair, 4
  .rept 11
    s_cbranch_execz 1f
    s_mov_b64 s[.Lpair:.Lpair + 1], s[2:3]
  1:.set .Lpair, .Lpair + 2
  .endr
  nops 600
.endif
  s_endpgm
end k
metadata
