// Code outside .text, and code that no kernel calls, is patched like any other.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s --implicit-check-not=2addr
// CHECK: <uncalled>:
// CHECK: ds_load_b32
// CHECK: 00 <elsewhere>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK: ds_load_b32

.include "kernel.inc"
function uncalled
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  s_set_pc_i64 s[30:31]
end uncalled

.section .kernels, "ax"
kernel elsewhere
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  s_endpgm
end elsewhere
metadata
