// A relocatable object is laid out again with its relocations, so that it links into correct code.

// RUN: LINK=-r %quietly 0 --entry-trampolines --report %t.json
// RUN: grep '"placement": "relayout"' %t.json
// RUN: %ld.lld -shared %t.out -o %t.so
// RUN: show() { \
// RUN:   %llvm-nm $1; %disassemble $1; %llvm-readelf -r $1; \
// RUN:   %llvm-objcopy -O binary -j .rodata $1 - | od -An -td8 -j16 -N8; }
// RUN: show %t.so | %FileCheck %s --check-prefixes=CHECK,INLINE

// Stubs go behind the code of their kernel's section.
// RUN: LINK=-r %quietly 0 --entry-placement stub
// RUN: %llvm-objdump -t %t.out | grep -E "\.text\s.* k.stub"
// RUN: %ld.lld -shared %t.out -o %t.so
// RUN: show %t.so | %FileCheck %s --check-prefixes=CHECK,STUB

// CHECK: [[#%x,CALLEE:]] t callee
// CHECK: [[#%x,K:]] T k{{$}}
// CHECK: [[#%x,KD:]] R k.kd
// STUB: [[#%x,STUB:]] W k.stub
// CHECK: [[#%x,VALUE:]] d value

// CHECK: <k>:
// INLINE-NEXT: global_prefetch_b8
// STUB-NEXT: ds_load_b32
// CHECK: s_get_pc_i64 s[2:3] // [[#%.12X,PC:]]
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#%x,CALLEE - PC - 4]])
// CHECK: s_get_pc_i64 s[2:3] // [[#%.12X,PC:]]
// CHECK: s_add_co_u32 s2, s2, 0x[[#%x,VALUE - PC - 4]]
// CHECK: s_load_b32 {{.*}} // [[#%.12X,PC:]]
// CHECK-NEXT: s_call_i64 s[30:31], [[#%u,div(CALLEE - PC - 12, 4)]]
// STUB: <k.stub>:
// STUB: s_add_co_u32 s34, s34, 0x[[#%x,0x100000000 + K - STUB - 20]]
// CHECK: <callee>:
// CHECK-NEXT: s_sleep 1
// CHECK: R_AMDGPU_RELATIVE64 [[#CALLEE]]
// INLINE: [[#%d,K - KD]]
// STUB: [[#%d,STUB - KD]]

.include "layout.inc"
kernel k, sgprs=34
  grow
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], callee@rel64+4
  s_swap_pc_i64 s[30:31], s[2:3]
  // The addend counts the bytes from the counter to the literal, and those grow.
  s_get_pc_i64 s[2:3]
  grow
  s_add_co_u32 s2, s2, value@rel32@lo+12
  s_add_co_ci_u32 s3, s3, value@rel32@hi+20
  s_load_b32 s4, s[2:3], 0
  s_call_i64 s[30:31], callee
  s_endpgm
end k

// Its relocations name the section, and an offset that changes.
.section .text.callee, "ax"
function before
  grow
  s_set_pc_i64 s[30:31]
end before
function callee
  s_sleep 1
  s_set_pc_i64 s[30:31]
end callee
.data
value: .quad callee
metadata
