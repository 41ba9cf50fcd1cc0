// A kernel calls a function through a pair, and leaves that pair to a callee which calls it again.
// A patch in the function must then spare what is live behind either call: s32 is dead only behind
// the first, and s33 behind both.

// RUN: %patch 0 | %check
// CHECK: s_mov_b32 s33, s4

.include "layout.inc"
.include "../../rules/Inputs/registers.inc"
function patched
  tensor_load_to_lds s[0:3], s[4:11]
  s_cmp_eq_u32 s4, 0
  s_set_pc_i64 s[30:31]
end patched

function again
  s_swap_pc_i64 s[30:31], s[12:13]
  s_mov_b32 s33, 0
  read_all_sgprs
  s_set_pc_i64 s[34:35]
end again

kernel k, sgprs=106
  s_get_pc_i64 s[12:13]
  s_add_nc_u64 s[12:13], s[12:13], patched@rel64+4
  s_swap_pc_i64 s[30:31], s[12:13]
  s_mov_b64 s[32:33], 0
  s_call_i64 s[34:35], again
  s_endpgm
end k
metadata
