// A callback's pointer stays on its thunk, while its name and its lines lead a debugger to the body.

// RUN: %clang -x hip --offload-arch=gfx1250 --cuda-device-only --no-gpu-bundle-output \
// RUN:   -nogpulib -nogpuinc -O2 -g -c %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: (%llvm-nm %t.out; %llvm-readelf -r %t.out; %llvm-dwarfdump --name=twice %t.out) | %FileCheck %s
// CHECK: [[#%.16x,BODY:]] t twice{{$}}
// CHECK: [[#%.16x,THUNK:]] T twice.thunk
// CHECK: R_AMDGPU_RELATIVE64 [[#%x,THUNK]]
// CHECK: DW_AT_low_pc (0x[[#BODY]])
// RUN: %llvm-symbolizer -e %t.out 0x$(%llvm-nm %t.out | awk '$3 == "twice" { print $1 }') \
// RUN:   | %FileCheck %s --check-prefix=LINE

#define DEVICE __attribute__((device))

// LINE: thunks.hip:[[#@LINE + 1]]
extern "C" DEVICE float twice(float x) { return 2 * x; }
DEVICE float (*callback)(float) = twice;

extern "C" __attribute__((global)) void apply(float *x) { *x = callback(*x); }
