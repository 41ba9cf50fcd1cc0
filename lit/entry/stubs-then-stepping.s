// The result of one request is input for any other: stubs still reach their kernels after a
// stepping rewrite has moved the code, and none is added twice.

// RUN: %assemble %s -o %t.elf
// RUN: env AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS=1 \
// RUN:   hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --output %t.stubs
// RUN: hotswap-rewrite %t.stubs %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out > %t.txt
// RUN: test $(grep -c global_prefetch_b8 %t.txt) -eq 2
// RUN: not grep 2addr %t.txt
// RUN: (%llvm-nm %t.out; cat %t.txt) | %FileCheck %s
// CHECK: [[#%x,KERNEL:]] T second{{$}}
// CHECK: [[#%x,STUB:]] T second.stub
// CHECK: <second.stub>:
// CHECK: s_add_co_u32 s8, s8, 0x[[#%x,0x100000000 + KERNEL - STUB - 20]]

.include "kernel.inc"
kernel first
  .rept 31
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  .endr
  s_endpgm
end first
kernel second
  s_endpgm
end second
metadata
