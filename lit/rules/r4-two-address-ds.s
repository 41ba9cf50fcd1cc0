// Each form becomes two accesses at byte offsets.

// RUN: %patch 0 | %check
// RUN: %refusals 1-3 | %check --check-prefix=REFUSED

.include "kernel.inc"
.if CASE == 0
kernel loads
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:255
  ds_load_2addr_b64 v[2:5], v0 offset0:1 offset1:3
  ds_load_2addr_stride64_b32 v[2:3], v0 offset0:1 offset1:255
  ds_load_2addr_stride64_b64 v[2:5], v0 offset0:1 offset1:127
  s_endpgm
end loads
// CHECK-LABEL: <loads>:
// CHECK-NEXT: ds_load_b32 v2, v0 offset:4
// CHECK-NEXT: ds_load_b32 v3, v0 offset:1020
// CHECK-NEXT: ds_load_b64 v[2:3], v0 offset:8
// CHECK-NEXT: ds_load_b64 v[4:5], v0 offset:24
// CHECK-NEXT: ds_load_b32 v2, v0 offset:256
// CHECK-NEXT: ds_load_b32 v3, v0 offset:65280
// CHECK-NEXT: ds_load_b64 v[2:3], v0 offset:512
// CHECK-NEXT: ds_load_b64 v[4:5], v0 offset:65024

kernel stores
  ds_store_2addr_b32 v0, v1, v2 offset1:3
  ds_store_2addr_b64 v0, v[2:3], v[6:7] offset0:3 offset1:1
  ds_store_2addr_stride64_b32 v0, v1, v2 offset0:1 offset1:3
  ds_store_2addr_stride64_b64 v0, v[2:3], v[6:7] offset0:1 offset1:3
  ds_store_2addr_b32 v0, v1, v1 offset0:5 offset1:5 // one value for one address
  s_endpgm
end stores
// CHECK-LABEL: <stores>:
// CHECK-NEXT: ds_store_b32 v0, v1
// CHECK-NEXT: ds_store_b32 v0, v2 offset:12
// CHECK-NEXT: ds_store_b64 v0, v[2:3] offset:24
// CHECK-NEXT: ds_store_b64 v0, v[6:7] offset:8
// CHECK-NEXT: ds_store_b32 v0, v1 offset:256
// CHECK-NEXT: ds_store_b32 v0, v2 offset:768
// CHECK-NEXT: ds_store_b64 v0, v[2:3] offset:512
// CHECK-NEXT: ds_store_b64 v0, v[6:7] offset:1536
// CHECK-NEXT: ds_store_b32 v0, v1 offset:20

kernel exchanges, vgprs=12
  ds_storexchg_2addr_rtn_b32 v[8:9], v0, v1, v2 offset0:1 offset1:3
  ds_storexchg_2addr_rtn_b64 v[8:11], v0, v[2:3], v[6:7] offset0:1 offset1:3
  ds_storexchg_2addr_stride64_rtn_b32 v[8:9], v0, v1, v2 offset0:1 offset1:3
  ds_storexchg_2addr_stride64_rtn_b64 v[8:11], v0, v[2:3], v[6:7] offset0:1 offset1:3
  s_endpgm
end exchanges
// CHECK-LABEL: <exchanges>:
// CHECK-NEXT: ds_storexchg_rtn_b32 v8, v0, v1 offset:4
// CHECK-NEXT: ds_storexchg_rtn_b32 v9, v0, v2 offset:12
// CHECK-NEXT: ds_storexchg_rtn_b64 v[8:9], v0, v[2:3] offset:8
// CHECK-NEXT: ds_storexchg_rtn_b64 v[10:11], v0, v[6:7] offset:24
// CHECK-NEXT: ds_storexchg_rtn_b32 v8, v0, v1 offset:256
// CHECK-NEXT: ds_storexchg_rtn_b32 v9, v0, v2 offset:768
// CHECK-NEXT: ds_storexchg_rtn_b64 v[8:9], v0, v[2:3] offset:512
// CHECK-NEXT: ds_storexchg_rtn_b64 v[10:11], v0, v[6:7] offset:1536

// The half that overwrites a source of the other goes last. In a cycle, one result takes a detour.
kernel overlaps
  ds_load_2addr_b64 v[0:3], v1 offset1:1
  ds_load_2addr_b64 v[0:3], v2 offset1:1
  ds_storexchg_2addr_rtn_b32 v[2:3], v0, v1, v2 offset1:1
  ds_storexchg_2addr_rtn_b32 v[2:3], v0, v3, v2 offset1:1
  s_endpgm
end overlaps
// CHECK-LABEL: <overlaps>:
// CHECK-NEXT: ds_load_b64 v[2:3], v1 offset:8
// CHECK-NEXT: ds_load_b64 v[0:1], v1
// CHECK-NEXT: ds_load_b64 v[0:1], v2
// CHECK-NEXT: ds_load_b64 v[2:3], v2 offset:8
// CHECK-NEXT: ds_storexchg_rtn_b32 v3, v0, v2 offset:4
// CHECK-NEXT: ds_storexchg_rtn_b32 v2, v0, v1
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_storexchg_rtn_b32 v4, v0, v3
// CHECK-NEXT: ds_storexchg_rtn_b32 v3, v0, v2 offset:4
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mov_b32_e64 v2, v4
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)

// Both halves would return the old value.
kernel one_place
  ds_storexchg_2addr_rtn_b32 v[2:3], v0, v1, v1 offset0:3 offset1:3
  s_endpgm
end one_place
// CHECK-LABEL: <one_place>:
// CHECK-NEXT: ds_storexchg_rtn_b32 v2, v0, v1 offset:12
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mov_b32_e64 v3, v2

// From 128 x 512 bytes on, the offset does not fit its field.
kernel far
  ds_load_2addr_stride64_b64 v[2:5], v0 offset0:127 offset1:255
  ds_store_2addr_stride64_b64 v0, v[2:3], v[4:5] offset0:128 offset1:129
  s_endpgm
end far
// CHECK-LABEL: <far>:
// CHECK-NEXT: ds_load_b64 v[2:3], v0 offset:65024
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_add_nc_u32_e64 v4, v0, 0x10000
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_load_b64 v[4:5], v4 offset:65024
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_add_nc_u32_e64 v6, v0, 0x10000
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_store_b64 v6, v[2:3]
// CHECK-NEXT: ds_store_b64 v6, v[4:5] offset:512
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)

.else
kernel k, vgprs=272
.if CASE == 1
site: ds_storexchg_2addr_rtn_b32 v[4:5], v0, v1, v2 offset0:3 offset1:3
.elseif CASE == 2
site: ds_store_2addr_stride64_b64 v0, v[2:3], v[4:5]
.else
  // The second v1 is v257.
  s_set_vgpr_msb 0x10
site: ds_store_2addr_b32 v0, v1, v1 offset0:3 offset1:3
.endif
  s_endpgm
end k
// REFUSED-COUNT-3: k at <site>: `ds_store{{.*}}`: it writes two values to one address, and which remains is not known (R4-two-address-ds)
.endif
metadata
