// Each safe prologue that a compiler has emitted is recognised, so the file comes back as it is.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf gfx1250-a0 gfx1250-a0 --entry-trampolines --check
// RUN: hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --output %t.out
// RUN: cmp %t.elf %t.out

.include "kernel.inc"
kernel write_back
  global_wb
  v_nop
  s_endpgm
end write_back
kernel through_first_pair
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  v_nop
  s_endpgm
end through_first_pair
kernel through_zero, sgprs=66
  s_mov_b64 s[64:65], 0
  v_nop
  global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE
  s_endpgm
end through_zero
kernel after_mode, sgprs=66
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  s_mov_b64 s[64:65], 0
  v_nop
  global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE
  s_endpgm
end after_mode
metadata
