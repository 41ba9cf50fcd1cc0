.include "kernel.inc"

// A site whose patch adds 8 bytes.
.macro grow
  ds_load_2addr_b32 v[2:3], v0 offset1:1
.endm

// Enough of them that the code cannot stay where it is.
.macro outgrow
  .rept 600
    grow
  .endr
.endm

.macro nops count
  .fill \count, 4, 0x7e000000
.endm
