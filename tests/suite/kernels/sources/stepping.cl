// Kernels that use what only B0 has.

// Each wave computes one 16-column tile of C, from the rows of A and the columns of B. A lane
// holds every other run of 16 bytes of its row or column. Rows have `length` runs.
#define RUNS(pointer, row, first, count, into)                                    \
  for (int run = 0; run < count; run++)                                           \
  ((int4 *)into)[run] = pointer[(row) * length + first + 2 * run + THREAD / 16 % 2]
#define COLUMN (THREAD / 32 * 16 + THREAD % 16)
#define STORE(rows)                                                               \
  for (int i = 0; i < rows / 2; i++)                                              \
  c[(i / 8 * 16 + THREAD / 16 % 2 * 8 + i % 8) * 64 + COLUMN] = sums[i]

#define BYTE_GEMM(name, Element, Sums, instruction)                               \
  kernel void name(global int4 *a, global int4 *b, global Element *c, int length) { \
    Sums sums = 0;                                                                \
    for (int first = 0; first < length; first += 8) {                             \
      int16 row, column;                                                          \
      RUNS(a, THREAD % 16, first, 4, &row);                                       \
      RUNS(b, COLUMN, first, 4, &column);                                         \
      sums = AMDGCN(instruction)(row, column, 0, sums, false, false);             \
    }                                                                             \
    STORE(16);                                                                    \
  }
BYTE_GEMM(gemm_fp8_bf8, float, float8, wmma_f32_16x16x128_fp8_bf8)
BYTE_GEMM(gemm_fp8_to_f16, half, half8, wmma_f16_16x16x128_fp8_fp8)

kernel void gemm_fp4(global int4 *a, global int4 *b, global float *c, int length) {
  float16 sums = 0;
  for (int first = 0; first < length; first += 4) {
    int16 rows;
    int8 column;
    RUNS(a, THREAD % 16, first, 2, &rows);
    RUNS(a, 16 + THREAD % 16, first, 2, &rows + 2);
    RUNS(b, COLUMN, first, 2, &column);
    sums = AMDGCN(wmma_f32_32x16x128_f4)(rows, column, 0, sums);
  }
  STORE(32);
}

// Rounds each pair to UE5M3 and back.
kernel void round_scales(global float2 *x) {
  int codes = AMDGCN(cvt_pk_fp8_f32_e5m3)(x[THREAD].x, x[THREAD].y, 0, false);
  x[THREAD] = (float2)(AMDGCN(cvt_f32_fp8_e5m3)(codes, 0), AMDGCN(cvt_f32_fp8_e5m3)(codes, 1));
}

#define MEMBER (int)AMDGCN(cluster_workgroup_id_x)()

// Both workgroups of a cluster copy the same table to LDS, and read it backwards.
kernel void shared_table(global int4 *table, global int4 *y) {
  local int4 copy[128];
  AMDGCN(cluster_load_async_to_lds_b128)(table + THREAD, copy + THREAD, 0, 0, 3);
  AMDGCN(s_wait_asynccnt)(0);
  SYNC();
  y[128 * MEMBER + THREAD] = copy[127 - THREAD] * (MEMBER + 1);
}

// The same for 16 x 8 integers of a matrix that is 20 wide, by a tensor load.
kernel void shared_tile(global int *matrix, global int *y) {
  local int copy[128];
  if (AMDGCN(readfirstlane)(THREAD) == 0) {
    int4 places = {1, (uint)copy, (ulong)matrix, (ulong)matrix >> 32 | 2u << 30};
    int8 shape = {2 << 16 | 3, 20 << 16, 16 << 16, 8 << 16, 16, 20, 0, 0};
    AMDGCN(tensor_load_to_lds_d2)(places, shape, 0);
    AMDGCN(s_wait_tensorcnt)(0);
  }
  SYNC();
  y[128 * MEMBER + THREAD] = copy[127 - THREAD] * (MEMBER + 1);
}
