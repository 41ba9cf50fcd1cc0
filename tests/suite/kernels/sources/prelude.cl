#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable

#define AMDGCN(name) __builtin_amdgcn_##name
#define NOINLINE __attribute__((noinline))
#define THREAD AMDGCN(workitem_id_x)()
#define GROUP AMDGCN(workgroup_id_x)()
#define GLOBAL_ID (GROUP * AMDGCN(workgroup_size_x)() + THREAD)
#define SYNC()                                    \
  do {                                            \
    AMDGCN(fence)(__ATOMIC_RELEASE, "workgroup"); \
    AMDGCN(s_barrier)();                          \
    AMDGCN(fence)(__ATOMIC_ACQUIRE, "workgroup"); \
  } while (0)

// Two loads of it become one two-address load, which A0 gets wrong at an odd address.
typedef int __attribute__((aligned(1))) unaligned_int;
