// The source of stencil.co, which was built with clang 22:
//   clang --target=amdgcn-amd-amdhsa -mcpu=gfx1250 -nogpulib -O2 stencil.cl -o stencil.co

// Compiles to a two-address LDS load, which A0 cannot run.
kernel void stencil(global const float *restrict in, global float *restrict out) {
  local float line[256 + 9];
  uint i = __builtin_amdgcn_workitem_id_x();
  line[i] = in[i];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  out[i] = line[i + 1] - line[i + 9];
}

// Compiles to a clause of two loads.
kernel void add(global const float *a, global const float *b, global float *sum) {
  uint i = __builtin_amdgcn_workitem_id_x();
  sum[i] = a[i] + b[i];
}
