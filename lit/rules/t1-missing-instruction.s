// An instruction that the target lacks is refused. LLVM 22 cannot assemble the first two for gfx1250.

// RUN: %refusals 1-3 | %check
// RUN: ISAS="gfx1250 gfx1250-strict" %refusals 1-3 | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %refusals 1-3 --strict-mode | %check

// gfx1251 has the first two.
// RUN: CPU=gfx1251 %unchanged 1-2 --strict-mode

// B0 has the fourth, and a rule replaces it. Code that is said to be for A0 must not hold it.
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %unchanged 4 --strict-mode
// RUN: %patch 4 | %FileCheck %s --check-prefix=LOWERED
// LOWERED: v_wmma_scale_f32_16x16x128_f8f6f4
// RUN: ISAS="gfx1250-a0 gfx1250-a0" %refusals 4 | %FileCheck %s --check-prefix=A0
// A0: k at <site>: `v_wmma_f32_16x16x128_fp8_fp8 {{.*}}`: the target lacks this instruction
// RUN: %assemble %s -Wa,-defsym,CASE=4 -o %t.b0
// RUN: not hotswap-rewrite %t.b0 gfx1250-a0 gfx1250-a0 --check 2>&1 | %FileCheck %s --check-prefix=HELP
// HELP: help: only B0 has this instruction: give gfx1250-b0 as the source

// What no path reaches is copied.
// RUN: %unchanged 5
// RUN: %FileCheck %s --check-prefix=UNREACHED < %t.log
// UNREACHED: copied, since no path reaches it; the target lacks this instruction

.include "kernel.inc"
kernel k, vgprs=64
.if CASE == 5
  s_endpgm
.endif
site:
.if CASE == 1 || CASE == 5
  .long 0xcc4b4004, 0x1a001808
// CHECK: k at <site>: `v_pk_add_f64 {{.*}}`: the target lacks this instruction (T1-missing-instruction){{.*}}
.elseif CASE == 2
  .long 0xcc5b0008, 0x1c220900
// CHECK: k at <site>: `v_wmma_f64_16x16x4_f64 {{.*}}`: the target lacks this instruction (T1-missing-instruction){{.*}}
.elseif CASE == 3
  // This one is gfx1200's.
  v_wmma_i32_16x16x16_iu4 v[0:7], v8, v9, v[0:7]
// CHECK: k at <site>: `v_wmma_i32_16x16x16_iu4 {{.*}}`: the target lacks this instruction (T1-missing-instruction){{.*}}
.else
  v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[8:23], v[24:39], 0
.endif
  s_endpgm
end k
metadata
