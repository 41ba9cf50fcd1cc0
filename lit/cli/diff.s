// --diff needs no output file, and --kernel takes a name, part of one, or a glob.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --diff | %FileCheck %s
// CHECK: --- {{.*}}.elf
// CHECK-NEXT: @@ gemm 0x{{[0-9a-f]+}} -> 0x{{[0-9a-f]+}} @@ {{.*}}two-address
// CHECK-NEXT: - ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
// CHECK-NEXT: + ds_load_b32 v2, v0 offset:4
// CHECK-NEXT: + ds_load_b32 v3, v0 offset:36
// CHECK: RESULT: SUCCESS

// RUN: shown() { hotswap-rewrite %t.elf %b0-to-a0 --diff --kernel "$1" | awk '/^@@/ { print $2 }' | xargs; }
// RUN: test "$(shown gemm)" = gemm
// RUN: test "$(shown 'gemm*')" = "gemm gemm_fp8"
// RUN: test "$(shown softmax)" = 'softmax(float*)'
// RUN: test "$(shown _Z7softmaxPf)" = 'softmax(float*)'
// RUN: test "$(shown 'softmax(*')" = 'softmax(float*)'
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --diff --kernel absent 2>&1 \
// RUN:   | %FileCheck %s --check-prefix=NONE --implicit-check-not=@@
// NONE: no patched function matches

.include "kernel.inc"
.irp name, gemm, gemm_fp8, _Z7softmaxPf
kernel \name
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  s_endpgm
end \name
.endr
metadata
