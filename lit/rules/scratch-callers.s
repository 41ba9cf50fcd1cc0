// Which functions other objects can call, shown by where R6 saves s4: s32 is theirs to keep.

// One that is only called from here has no such callers, even if its address does not change.
// RUN: %patch 0 | %check --check-prefix=LOCAL
// LOCAL: s_mov_b32 s32, s4

// Without symbols, a pointer is one to a function even if the code in front seems to run into it.
// RUN: LINK=--strip-all %patch 1 | %check --check-prefix=EXPOSED
// EXPOSED: s_mov_b32 s40, s4

.include "kernel.inc"
function never_returns
  s_nop 1
end never_returns
function callback
  tensor_load_to_lds s[0:3], s[4:11]
  s_cmp_eq_u32 s4, 0
  s_set_pc_i64 s[30:31]
end callback

kernel k, sgprs=34
  s_get_pc_i64 s[12:13]
  s_add_nc_u64 s[12:13], s[12:13], never_returns@rel64+4
  s_swap_pc_i64 s[30:31], s[12:13]
  s_endpgm
end k
.data
.if CASE == 1
  .quad callback
.endif
metadata
