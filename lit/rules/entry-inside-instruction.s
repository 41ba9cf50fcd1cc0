// A kernel that starts inside an instruction makes the same bytes two different programs.

// RUN: %refusals 1-1 | %check
// CHECK: k at <site>: `s_endpgm`: its entry is inside an instruction of another function

.include "kernel.inc"
function outer, 8
  .fill 63, 4, 0xbf800000
  .long 0xbe8200ff // s_mov_b32 s2, with the next word as its literal
kernel k
site: s_endpgm
end k
  s_set_pc_i64 s[30:31]
end outer
metadata
