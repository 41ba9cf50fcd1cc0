// A wait for va_vdst stands before the first instruction, on each path, that needs a dense matrix
// instruction with 8-, 6- or 4-bit float inputs to have finished.

// RUN: %patch 0 --entry-trampolines | grep -v v_nop | %check
// RUN: %unchanged 1
// RUN: %patch 2 --entry-trampolines | %check --check-prefix=REPAIRED

.include "kernel.inc"
.macro fp8 d, c
  v_wmma_f32_16x16x64_fp8_fp8 v[\d:\d+7], v[16:23], v[24:31], v[\c:\c+7]
.endm

kernel k, vgprs=64, sgprs=32
.if CASE == 0
  // One wait serves both. Reading a source needs none, and these two waits are not enough.
  fp8 0, 0
  fp8 8, 8
  ds_store_b32 v32, v16
  s_wait_alu depctr_vm_vsrc(0)
  s_wait_alu depctr_va_vdst(1)
  ds_store_b32 v32, v0
  ds_store_b32 v32, v8
// CHECK: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], {{.*}}
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[8:15], {{.*}}
// CHECK-NEXT: ds_store_b32 v32, v16
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: s_wait_alu depctr_va_vdst(1)
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_store_b32 v32, v0
// CHECK-NEXT: ds_store_b32 v32, v8

  // The next round of a loop accumulates, and the way out overwrites a source inside a clause.
.Lloop:
  fp8 0, 0
  s_cbranch_scc0 .Lloop
  s_clause 1
  global_load_b32 v40, v32, s[0:1]
  global_load_b32 v24, v32, s[0:1]
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], {{.*}}
// CHECK-NEXT: s_cbranch_scc0 {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_clause 0x1
// CHECK: global_load_b32 v24, {{.*}}

  // A callee may use anything, and a message may free the registers.
  fp8 0, 0
  s_call_i64 s[30:31], callee
  fp8 0, 0
  s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_call_i64 s[30:31], {{.*}}
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], {{.*}}
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)

.elseif CASE == 2
  // The wait and the repair of a prologue that faults are at one address.
1:global_prefetch_b8 v[0:1], off scope:SCOPE_SE
  v_nop
  fp8 0, 0
  s_cbranch_scc0 1b
// REPAIRED: s_wait_alu depctr_va_vdst(0)
// REPAIRED-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE

.else
  // A wait that is there counts, and another bank has other registers.
  fp8 0, 0
  s_set_vgpr_msb 0x40
  ds_load_b32 v0, v32
  s_set_vgpr_msb 0x4000
  s_wait_alu 0
  ds_store_b32 v32, v0
  // Wider, sparse and integer forms need none.
  v_wmma_f32_16x16x32_bf16 v[0:7], v[16:23], v[24:31], 0
  v_swmmac_f32_16x16x128_fp8_fp8 v[8:15], v[16:23], v[24:39], v[40:41]
  v_wmma_i32_16x16x64_iu8 v[48:55], v[16:23], v[24:31], 0
  ds_store_b32 v0, v8
  ds_store_b32 v0, v48
.endif
  s_endpgm
end k

function callee
  s_set_pc_i64 s[30:31]
end callee
metadata
