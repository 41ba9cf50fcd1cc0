// The address is (M0 + 4 x lane) mod 2^20. A load forms it in its destination, a store in scratch.

// RUN: %patch 0 | %check
// RUN: %refusals 1 | %check --check-prefix=REFUSED

.include "kernel.inc"
.if CASE == 0
kernel k
  ds_load_addtid_b32 v1 offset:65535
  ds_store_addtid_b32 v1 offset:8
  s_endpgm
end k
// CHECK-LABEL: <k>:
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v1, -1, 0
// CHECK-NEXT: v_lshl_add_u32 v1, v1, 2, m0
// CHECK-NEXT: v_and_b32_e64 v1, v1, 0xfffff
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_load_b32 v1, v1 offset:65535
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v2, -1, 0
// CHECK-NEXT: v_lshl_add_u32 v2, v2, 2, m0
// CHECK-NEXT: v_and_b32_e64 v2, v2, 0xfffff
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_store_b32 v2, v1 offset:8
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: s_endpgm

// The destination is read too, so SRC0 takes its bank meanwhile.
kernel banked, vgprs=512
  s_set_vgpr_msb 0x40
  ds_load_addtid_b32 v1
  s_endpgm
end banked
// CHECK-LABEL: <banked>:
// CHECK: v_mbcnt_lo_u32_b32 v1, -1, 0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x4041
// CHECK-NEXT: v_lshl_add_u32 v1, v1, 2, m0
// CHECK: ds_load_b32 v1, v1
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x4140
// CHECK-NEXT: s_endpgm

.else
kernel k, vgprs=512
  s_cbranch_scc0 site
  s_set_vgpr_msb 0x40
site: ds_load_addtid_b32 v1
  s_endpgm
end k
// REFUSED: k at <site>: `ds_load_addtid_b32 v1`: its patch must switch VGPR banks, {{.*}} (R5-ds-addtid)
.endif
metadata
