// Debug data that cannot follow the code blocks a rewrite only if the code must move.

// RUN: %assemble %s -o %t.in
// RUN: rm -f %t.out
// RUN: ! hotswap-rewrite %t.in %b0-to-a0 --output %t.out 2> %t.errors
// RUN: %FileCheck %s < %t.errors
// RUN: test ! -e %t.out
// CHECK: .debug_info cannot follow it: with split DWARF (-gsplit-dwarf)

// RUN: hotswap-rewrite %t.in %b0-to-b0 --entry-trampolines --output %t.out
// RUN: %llvm-objcopy --strip-debug %t.in
// RUN: hotswap-rewrite %t.in %b0-to-a0 --output %t.out

.include "kernel.inc"
kernel load
.Lload:
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_endpgm
end load
metadata

.section .debug_abbrev
  .byte 1, 0x4a, 0, 0x11, 0x01, 0x76, 0x08, 0, 0, 0 // DW_TAG_skeleton_unit: low_pc, dwo_name
.section .debug_info
  .long 2f - 1f
1:.byte 5, 0, 4, 8, 0, 0, 0, 0
  .quad 0x1234
  .byte 1
  .quad .Lload
  .asciz "load.dwo"
2:
