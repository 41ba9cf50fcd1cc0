// In a relocatable object each section is padded for its own prefetches, up to a limit for all.

// RUN: LINK=-r %refusals 1 | %check
// CHECK: its prefetches ask for over 256 MiB of padding

.include "layout.inc"
.macro section
  .section .text.\@, "ax"
  function f\@
  grow
  s_prefetch_inst_pc_rel 0x7ffff0, null, 0
  s_set_pc_i64 s[30:31]
.endm
kernel k
  s_endpgm
.rept 33
  section
.endr
metadata
