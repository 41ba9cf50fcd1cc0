// Clang exports the body of each OpenCL kernel as a function. Once it is linked, all its callers are
// known, so it may get more VGPRs. That holds without local symbols too.

// DEFINE: %{cl} = %clang --target=amdgcn-amd-amdhsa -mcpu=gfx1250 -nogpulib -O2 %S/../../tools/corpus/src/stepping.cl
// RUN: %{cl} -Wl,--strip-all -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
