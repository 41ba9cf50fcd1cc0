// Compiled code of each code object version keeps its identity, and gets its prologue.

// RUN: for version in 4 5 6; do \
// RUN:   %clang -x hip --offload-arch=gfx1250 --cuda-device-only --no-gpu-bundle-output -nogpulib \
// RUN:     -nogpuinc -O2 -mcode-object-version=$version %s -o %t.elf \
// RUN:   && hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out \
// RUN:   && (%llvm-readelf -h -S --notes %t.out; %disassemble %t.out) \
// RUN:     | %FileCheck %s -D#ABI=$((version - 2)) --implicit-check-not=2addr || exit 1; \
// RUN: done
// CHECK: ABI Version: [[#ABI]]
// CHECK: Flags: {{.*}}gfx1250
// CHECK: .text PROGBITS
// CHECK: amdhsa.target: amdgcn-amd-amdhsa--gfx1250
// CHECK: <axpy>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK: s_endpgm

extern "C" __attribute__((global)) void axpy(float a, const float *x, float *y) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  y[i] += a * x[i];
}
