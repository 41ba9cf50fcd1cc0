// Every kind of variable that a debugger user looks at, and calls to stop on.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))

// A two-address LDS load, which the B0-to-A0 rewrite splits, so that code grows at any -O level.
__device__ inline __attribute__((always_inline)) int grow(int address) {
  unsigned long pair;
  asm volatile("ds_load_2addr_b32 %0, %1 offset1:1\ns_wait_dscnt 0" : "=&v"(pair) : "v"(address));
  return pair;
}

__device__ int device_counter;
__constant__ int constant_scale[4] = {2, 3, 5, 7};
// Large enough for the LDS addresses to reach those of the code.
__shared__ int file_shared[4096];

__device__ __attribute__((noinline)) int stop_here(int argument, int *pointer) {
  int doubled = argument * 2 + grow(argument);
  *pointer += doubled; // in the callee
  return doubled + grow(doubled);
}

__device__ inline __attribute__((always_inline)) int inlined(int value) {
  for (int step = 0; step < constant_scale[0]; step++)
    value += grow(value) * step;
  return value;
}

template <int (*function)(int, int *)> __device__ __attribute__((noinline)) int through(int value) {
  return function(value, &device_counter) + grow(value);
}

extern "C" __global__ void first_kernel(int *out, int count) {
  __shared__ int function_shared[1024];
  int private_array[8];
  int lane = __builtin_amdgcn_workitem_id_x();
  for (int i = 0; i < 8; i++)
    private_array[i] = inlined(lane + i);
  function_shared[lane] = file_shared[lane] = private_array[count & 7];
  __builtin_amdgcn_s_barrier();
again:
  int result = stop_here(function_shared[count] + file_shared[count + 1], private_array); // call
  if (result == 42)
    goto again;
  out[lane] = inlined(result) * constant_scale[count & 3];
}

extern "C" __global__ void second_kernel(int *out) {
  out[0] = through<stop_here>(inlined(out[1])); // first line of a kernel
}
