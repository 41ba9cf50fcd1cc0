// A function that traps seems to run on into the next. Without symbols, that one still gets its
// thunk. So does a function whose address is only computed with.

// DEFINE: %{hip} = %clang -x hip --offload-arch=gfx1250 --cuda-device-only \
// DEFINE:   --no-gpu-bundle-output -nogpulib -nogpuinc -c %s
// RUN: for level in 0 2; do \
// RUN:   %{hip} -O$level -o %t.named && %llvm-strip --strip-all %t.named -o %t.stripped || exit 1; \
// RUN:   for input in %t.named %t.stripped; do \
// RUN:     hotswap-rewrite $input %b0-to-a0 --entry-trampolines --output $input.out \
// RUN:     && %llvm-readelf -r -x .text -x .text.thunks $input.out > $input.text || exit 1; \
// RUN:   done; \
// RUN:   diff %t.named.text %t.stripped.text || exit 1; \
// RUN: done

// RUN: %{hip} -O2 -DARITHMETIC -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --output %t.out
// RUN: %llvm-nm %t.out | grep '_Z6storedi[.]thunk'

#define DEVICE __attribute__((device))
#define KERNEL extern "C" __attribute__((global)) void
typedef int (*Function)(int);

KERNEL call(Function *function, int *out) { *out = (*function)(*out); }

DEVICE int trap(int) { __builtin_trap(); }
DEVICE int stored(int x) { return x * 3; }
DEVICE int trap_too(int) { __builtin_trap(); }
DEVICE int formed(int x) { return x * 7; }

DEVICE Function table[] = {trap, stored, trap_too};
KERNEL choose(Function *function, int which) { *function = which < 3 ? table[which] : formed; }

#ifdef ARITHMETIC
KERNEL offset(unsigned long *out, unsigned long base) { *out = (unsigned long)stored - base; }
#endif
