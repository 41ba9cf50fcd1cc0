// Behind a stub a kernel is still no function that a pointer may call, so it is not charged the
// registers of another kernel's patches.

// RUN: %build 0
// RUN: hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --output %t.stubs
// RUN: hotswap-rewrite %t.stubs %b0-to-a0 --output %t.out
// RUN: %llvm-readelf --notes %t.out | %FileCheck %s
// CHECK: .vgpr_count: 8
// CHECK: .vgpr_count: 17

.include "kernel.inc"
kernel caller, sgprs=32
  s_swap_pc_i64 s[30:31], s[0:1]
  s_endpgm
end caller
kernel patched, vgprs=16
  ds_store_addtid_b32 v0
  .irp first, 0, 4, 8, 12
  ds_store_b128 v0, v[\first:\first + 3]
  .endr
  s_endpgm
end patched
metadata
