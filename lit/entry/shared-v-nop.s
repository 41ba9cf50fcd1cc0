// The first of R9's two v_nop also ends the prologue. A branch back to the entry runs both again, and
// not the prefetch.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s
// CHECK: <k>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_imm32_b32
// CHECK: s_cbranch_scc0 {{.*}} <k+0xc>

.include "kernel.inc"
kernel k
.Lagain:
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  v_mov_b32 v1, 1
  s_cbranch_scc0 .Lagain
  s_endpgm
end k
metadata
