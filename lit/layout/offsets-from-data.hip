// The compiler folds a constant index into the address of a variable. Where that address falls
// into .text, on instructions, inside them or in padding, it stays when the code moves.

// RUN: %clang -x hip --offload-arch=gfx1250 --cuda-device-only --no-gpu-bundle-output \
// RUN:   -nogpulib -nogpuinc -O2 -c %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: python3 %S/Inputs/formed.py %t.elf > %t.before 2> %t.inside
// RUN: python3 %S/Inputs/formed.py %t.out > %t.after
// RUN: diff %t.before %t.after
// RUN: test $(wc -l < %t.inside) -ge 30

// That holds for every dword of the code, the starts of functions included.
// RUN: %clang -x hip --offload-arch=gfx1250 --cuda-device-only --no-gpu-bundle-output \
// RUN:   -nogpulib -nogpuinc -O2 -DEVERY_DWORD -c %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --entry-placement inline \
// RUN:   --check-idempotent --output %t.out
// RUN: diff <(python3 %S/Inputs/formed.py %t.elf) <(python3 %S/Inputs/formed.py %t.out)
// RUN: %llvm-nm %t.out | grep 'by_lane.*[.]thunk'

#define DEVICE __attribute__((device))
#define KERNEL __attribute__((global))

DEVICE int table[64] = {1, 2, 3};

template <int N> KERNEL void by_lane(int *out, const long *index) {
  out[__builtin_amdgcn_workitem_id_x()] = table[index[__builtin_amdgcn_workitem_id_x()] - N];
}
template <int N> KERNEL void by_wave(int *out, long index) { *out = table[index - N]; }
template <int N> KERNEL void passed_on(int **out) { *out = table - N; }

#define FOLD(N)                                                                                    \
  template KERNEL void by_lane<N>(int *, const long *);                                            \
  template KERNEL void by_wave<N + 1>(int *, long);                                                \
  template KERNEL void passed_on<N + 2>(int **);                                                   \
  DEVICE int *stored##N = table - N - 3;

FOLD(2411) FOLD(2503) FOLD(2617) FOLD(2699) FOLD(2767) FOLD(2833)
FOLD(2887) FOLD(3011) FOLD(3079) FOLD(3209) FOLD(3331) FOLD(3463)

#ifdef EVERY_DWORD
template <class, int... N> struct Offsets {
  int *each[sizeof...(N)] = {(table - 2000 - N)...};
};
DEVICE __make_integer_seq<Offsets, int, 2000> offsets;
#endif
