// Common algorithms, for workgroups of 128 threads.

kernel void transpose(global const float *x, global float *y, int rows, int columns) {
  local float tile[32][33];
  int top = 32 * AMDGCN(workgroup_id_y)(), left = 32 * GROUP, lane = THREAD % 32;
  for (int i = 0, row = THREAD / 32; i < 8; i++, row += 4)
    tile[row][lane] = x[(top + row) * columns + left + lane];
  SYNC();
  for (int i = 0, row = THREAD / 32; i < 8; i++, row += 4)
    y[(left + row) * rows + top + lane] = tile[lane][row];
}

kernel void prefix_sums(global int *x) {
  local int wave_sums[4];
  int sum = x[GLOBAL_ID];
  // DPP's row_shr by 1, 2, 4 and 8 sums within 16 lanes.
  sum += AMDGCN(update_dpp)(0, sum, 0x111, 15, 15, false);
  sum += AMDGCN(update_dpp)(0, sum, 0x112, 15, 15, true);
  sum += AMDGCN(update_dpp)(0, sum, 0x114, 15, 14, false);
  sum += AMDGCN(update_dpp)(0, sum, 0x118, 15, 12, false);
  int other_row = AMDGCN(ds_bpermute)(4 * (THREAD | 15) ^ 64, sum);
  if (THREAD & 16) sum += other_row;
  if (THREAD % 32 == 31) wave_sums[THREAD / 32] = sum;
  SYNC();
  for (int wave = 0; wave < THREAD / 32; wave++) sum += wave_sums[wave];
  x[GLOBAL_ID] = sum;
}

kernel void bitonic_sort(global long *x) {
  local long keys[256];
  for (int i = THREAD; i < 256; i += 128) keys[i] = x[i];
  for (int run = 2; run <= 256; run *= 2)
    for (int gap = run / 2; gap; gap /= 2) {
      SYNC();
      int low = 2 * THREAD - (THREAD & (gap - 1));
      long a = keys[low], b = keys[low + gap];
      if ((a > b) == !(low & run)) keys[low] = b, keys[low + gap] = a;
    }
  SYNC();
  for (int i = THREAD; i < 256; i += 128) x[i] = keys[i];
}

// The last counter takes the largest element.
kernel void histogram(global const char *x, int count, global int *counters) {
  local int bins[16];
  if (THREAD < 16) bins[THREAD] = 0;
  SYNC();
  int most = -128;
  for (int i = GLOBAL_ID; i < count; i += AMDGCN(grid_size_x)()) {
    __atomic_fetch_add(&bins[(x[i] + 128) / 16], 1, __ATOMIC_RELAXED);
    most = x[i] > most ? x[i] : most;
  }
  SYNC();
  if (THREAD < 16) __atomic_fetch_add(&counters[THREAD], bins[THREAD], __ATOMIC_RELAXED);
  __atomic_fetch_max(&counters[16], most, __ATOMIC_RELAXED);
}

// Each thread sorts its row in scratch.
kernel void medians(global const int *x, global int *y, int length) {
  int sorted[80];
  for (int i = 0; i < length; i++) {
    int value = x[THREAD * length + i], at = i;
    for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
    sorted[at] = value;
  }
  y[THREAD] = sorted[length / 2];
}

static NOINLINE void add_to(int *total, int value) { *total += value; }

// The lanes of one flat instruction lead to LDS, scratch and global memory.
kernel void flat_pointers(global int *x) {
  local int shared[128];
  int own = 1000;
  shared[THREAD] = 2000;
  int *places[3] = {&own, &shared[THREAD], &x[THREAD]};
  add_to(places[THREAD % 3], THREAD);
  x[THREAD] += 3 * own + 5 * shared[THREAD];
}

static NOINLINE long common_divisor(long a, long b, int *depth) {
  if (b == 0) return a;
  // OpenCL sizes the stack as if nothing recursed, unless a call goes through a pointer.
  long (*volatile again)(long, long, int *) = common_divisor;
  int below = 0;
  long divisor = again(b, a % b, &below);
  *depth = below + 1;
  return divisor;
}

kernel void euclid(global const long *x, global long *y) {
  int depth = 0;
  y[2 * THREAD] = common_divisor(x[2 * THREAD], x[2 * THREAD + 1], &depth);
  y[2 * THREAD + 1] = depth;
}

kernel void normalize_rows(global double *x) {
  local double squares[128];
  double value = x[GLOBAL_ID];
  squares[THREAD] = value * value;
  for (int half_size = 64; half_size; half_size /= 2) {
    SYNC();
    if (THREAD < half_size) squares[THREAD] += squares[THREAD + half_size];
  }
  SYNC();
  x[GLOBAL_ID] = value / __builtin_sqrt(squares[0]);
}

// A buffer gives zero beyond its end.
kernel void convolve(global half *x, global half2 *y, int count) {
  __amdgpu_buffer_rsrc_t buffer = AMDGCN(make_buffer_rsrc)(x, 0, 2 * count, 0);
  half2 sums = 0;
  for (int tap = 0; tap < 4; tap++) {
    half value = __builtin_astype(AMDGCN(raw_buffer_load_b16)(buffer, 2 * (THREAD + tap), 0, 0), half);
    sums += (half2)(value, -value) * (half2)(tap + 1, 0.5);
  }
  y[THREAD] = sums;
}

// A record is 13 bytes, with integers at bytes 0 and 8.
kernel void packed_records(global const char *x, global int *y) {
  local char records[13 * 128];
  for (int i = THREAD; i < 13 * 128; i += 128) records[i] = x[i];
  SYNC();
  local unaligned_int *fields = (local unaligned_int *)&records[13 * THREAD];
  y[THREAD] = fields[0] ^ fields[2];
}
