// A wait for va_vdst follows each dense instruction with 8-, 6- or 4-bit float inputs.

// RUN: %patch 0 | %check
// RUN: %unchanged 1

.include "kernel.inc"
.macro fp8 d, c
  v_wmma_f32_16x16x64_fp8_fp8 v[\d:\d+7], v[16:23], v[24:31], v[\c:\c+7]
.endm

kernel k, vgprs=64
.if CASE == 0
  // This wait is for another counter.
  v_wmma_f16_16x16x64_bf8_bf8 v[0:3], v[16:23], v[24:31], 0
  s_wait_alu depctr_vm_vsrc(0)
// CHECK: v_wmma_f16_16x16x64_bf8_bf8 {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)

  // This one comes too late, for a store and for an instruction that reads the pending result.
  fp8 0, 0
  ds_store_b32 v32, v0
  s_wait_alu depctr_va_vdst(0)
  fp8 0, 0
  fp8 8, 0
  s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_store_b32 v32, v0
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[8:15], {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_endpgm

.else
  // One wait serves independent instructions, across a bank switch.
  fp8 0, 0
  s_wait_xcnt 0
  s_set_vgpr_msb 0
  fp8 8, 8
  s_wait_alu 0
  // Wider, sparse and integer forms need none.
  v_wmma_f32_16x16x32_bf16 v[0:7], v[16:23], v[24:31], 0
  v_swmmac_f32_16x16x128_fp8_fp8 v[8:15], v[16:23], v[24:39], v[40:41]
  v_wmma_i32_16x16x64_iu8 v[48:55], v[16:23], v[24:31], 0
.endif
  s_endpgm
end k
metadata
