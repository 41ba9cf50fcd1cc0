// Where an address in code may be meant for code or for data, the code does not move.

// RUN: %refusals 1-3 | %check
// CHECK: k at <site>: `s_get_pc_i64 s[2:3]`: the address that it forms may be in code or an offset from data, so the code cannot move
// CHECK: k at <site>: `s_mov_b32 s2, 0`: a pointer into this function may be an offset from data, so the code cannot move
// CHECK: k at <site>: `s_get_pc_i64 s[2:3]`: the address that it forms may be in code or an offset from data, so the code cannot move

.include "layout.inc"
.if CASE == 1
kernel k
site: s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], .Linside@rel64+4
  v_add_nc_u64 v[0:1], s[2:3], v[0:1]
.elseif CASE == 3
// Compiled code that hands an address among its own instructions to a function, which only returns.
function callee
  s_set_pc_i64 s[30:31]
end callee
kernel k, sgprs=32, keys=".vgpr_spill_count: 0"
site: s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], .Lpassed@rel64+4
  v_mov_b64 v[0:1], s[2:3]
.Lpassed: s_call_i64 s[30:31], callee
.else
// Compiled code, with a jump through a pointer in another function.
function tail_call
  s_set_pc_i64 s[4:5]
end tail_call
kernel k, keys=".vgpr_spill_count: 0"
site: s_mov_b32 s2, 0
.endif
.Linside: grow
  s_endpgm
end k
.data
.p2align 3
.if CASE < 3
  .quad .Linside
.endif
metadata
