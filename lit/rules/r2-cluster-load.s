// All fourteen forms become global loads with the same fields. M0 is not touched.

// RUN: %patch 0 | %check

.include "kernel.inc"
kernel k
  cluster_load_b32 v4, v[0:1], off offset:-8
  cluster_load_b64 v[4:5], v[0:1], off th:TH_LOAD_NT
  cluster_load_b128 v[4:7], v[0:1], off scope:SCOPE_SYS
  cluster_load_b32 v4, v0, s[2:3] offset:16 scale_offset
  cluster_load_b64 v[4:5], v0, s[2:3]
  cluster_load_b128 v[4:7], v0, s[2:3]
// CHECK: <k>:
// CHECK-NEXT: global_load_b32 v4, v[0:1], off offset:-8
// CHECK-NEXT: global_load_b64 v[4:5], v[0:1], off th:TH_LOAD_NT
// CHECK-NEXT: global_load_b128 v[4:7], v[0:1], off scope:SCOPE_SYS
// CHECK-NEXT: global_load_b32 v4, v0, s[2:3] offset:16 scale_offset
// CHECK-NEXT: global_load_b64 v[4:5], v0, s[2:3]
// CHECK-NEXT: global_load_b128 v[4:7], v0, s[2:3]

.irp size, b8, b32, b64, b128
  cluster_load_async_to_lds_\size v2, v[0:1], off offset:32
  cluster_load_async_to_lds_\size v2, v0, s[2:3]
.endr
// CHECK-NEXT: global_load_async_to_lds_b8 v2, v[0:1], off offset:32
// CHECK-NEXT: global_load_async_to_lds_b8 v2, v0, s[2:3]
// CHECK-NEXT: global_load_async_to_lds_b32 v2, v[0:1], off offset:32
// CHECK-NEXT: global_load_async_to_lds_b32 v2, v0, s[2:3]
// CHECK-NEXT: global_load_async_to_lds_b64 v2, v[0:1], off offset:32
// CHECK-NEXT: global_load_async_to_lds_b64 v2, v0, s[2:3]
// CHECK-NEXT: global_load_async_to_lds_b128 v2, v[0:1], off offset:32
// CHECK-NEXT: global_load_async_to_lds_b128 v2, v0, s[2:3]

  // This looks like a guard, but leaves the mask set.
  s_and_b32 m0, m0, 0xffff
  cluster_load_b32 v4, v0, s[2:3]
// CHECK-NEXT: s_and_b32 m0, m0, 0xffff
// CHECK-NEXT: global_load_b32 v4, v0, s[2:3]
  s_endpgm
end k
metadata
