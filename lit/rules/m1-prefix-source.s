// Compilers leave 0, 0x80 or 0x100 in bits 58:50 of a scale prefix. Only that field changes, in place.

// RUN: %quietly 0
// RUN: %llvm-objcopy -O binary -j .text %t.out %t.patched
// RUN: %unchanged 1
// RUN: %llvm-objcopy -O binary -j .text %t.elf - | cmp - %t.patched

.include "kernel.inc"
.macro scaled opcode, scales, unused
  .long 0xcc000800 | \opcode << 16, \scales | (\unused + CASE * (0x100 - \unused)) << 18
  .long 0xcc330000, 0x02023108
  s_wait_alu 0xf9f
.endm

kernel k, vgprs=64
  scaled 0x35, 0x132 << 9 | 0x130, 0
  scaled 0x35, 1 << 9, 0x80
  scaled 0x3a, 0x132 << 9 | 0x130, 0x80
  scaled 0x3a, 0x132 << 9 | 0x130, 0x1ff
  s_endpgm
end k
metadata
