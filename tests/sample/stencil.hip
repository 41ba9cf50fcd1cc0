// The source of stencil.co, which was built with clang 22:
//   clang -x hip --offload-arch=gfx1250 --cuda-device-only --no-gpu-bundle-output \
//     -nogpulib -nogpuinc -O2 stencil.hip -o stencil.co

#define KERNEL extern "C" __attribute__((global)) void

// Compiles to a two-address LDS load.
KERNEL stencil(const float *__restrict in, float *__restrict out) {
  __attribute__((shared)) float line[256 + 9];
  unsigned i = __builtin_amdgcn_workitem_id_x();
  line[i] = in[i];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  out[i] = line[i + 1] - line[i + 9];
}

// Compiles to clauses of loads.
KERNEL add(const float *a, const float *b, float *sum) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  sum[i] = a[i] + b[i];
}
