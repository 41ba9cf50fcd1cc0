// A kernel that starts inside an instruction makes the same bytes two different programs.

// RUN: %refusals 1 | %check
// CHECK: outer at <site>: `.long 0xbe8200ff`: a symbol or a kernel's entry starts inside this instruction

.include "kernel.inc"
function outer, 8
  .fill 63, 4, 0xbf800000
site: .long 0xbe8200ff // s_mov_b32 s2, with the next word as its literal
kernel k
  s_endpgm
end k
  s_set_pc_i64 s[30:31]
end outer
metadata
