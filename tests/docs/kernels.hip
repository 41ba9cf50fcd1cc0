#define KERNEL __attribute__((global)) void
using bytes = int __attribute__((ext_vector_type(8)));
using sums = float __attribute__((ext_vector_type(8)));

// A0 cannot tell a wave whether it was the first at the cluster's barrier.
KERNEL elect(int *leader) {
  *leader = __builtin_amdgcn_s_barrier_signal_isfirst(-3);
  __builtin_amdgcn_s_barrier_wait(-3);
}

// Each round of this loop needs the result of the round before.
extern "C" KERNEL accumulate(const bytes *a, const bytes *b, sums *c, int rounds) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  bytes x = a[i], y = b[i];
  sums sum = {};
#pragma nounroll
  for (int round = 0; round < rounds; round++)
    sum = __builtin_amdgcn_wmma_f32_16x16x64_fp8_fp8(x, y, 0, sum, false, false);
  c[i] = sum;
}
