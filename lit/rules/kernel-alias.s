// A second symbol on a kernel does not make it a function with unseen callers once it has a stub.
// H2 and H3 would then find work in the result.

// RUN: %patch 0 --entry-trampolines --entry-placement stub | %check
// RUN: LINK=-r %patch 0 --entry-trampolines --entry-placement stub | %check
// CHECK: tensor_store_from_lds {{.*}}
// CHECK-NEXT: v_dual_add_f64 {{.*}}

.include "kernel.inc"
kernel k, sgprs=14, vgprs=32
.globl alias
function alias
  tensor_store_from_lds s[0:3], s[4:11]
  v_dual_add_f64 v[0:1], v[4:5], v[8:9] :: v_dual_mov_b32 v3, v15
  s_endpgm
end k
metadata
