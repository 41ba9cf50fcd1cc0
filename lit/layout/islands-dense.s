// 24,000 branches at their limits, each to a target of its own, cross the same patches. The number
// of v_nop that a walk runs tells where it landed.

// RUN: %quietly 0
// RUN: %walk first middle last | %check

.include "layout.inc"
.macro branches count
  .rept \count
  s_cbranch_scc0 32767
  .endr
.endm
kernel k
first: branches 12000
middle: branches 11999
last: branches 1
  .rept 4384
  grow
  .endr
  nops 24000
  s_endpgm
// CHECK: first: markers [], 24000 nops, {{[0-9]}} jumps
// CHECK: middle: markers [], 12000 nops, {{[0-9]}} jumps
// CHECK: last: markers [], 1 nops, {{[0-9]}} jumps
end k
metadata
