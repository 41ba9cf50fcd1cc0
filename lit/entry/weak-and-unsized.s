// OpenMP's weak descriptors and hand-written kernels of size 0 are kernels, with or without .symtab.

// RUN: %assemble %s -o %t.elf
// RUN: %llvm-strip %t.elf -o %t.stripped
// RUN: for input in %t.elf %t.stripped; do \
// RUN:   hotswap-rewrite $input %b0-to-a0 --entry-trampolines --check-idempotent --output $input.out \
// RUN:   && %disassemble $input.out | %FileCheck %s --implicit-check-not=2addr || exit 1; \
// RUN: done
// CHECK: 00 <weak>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK: 00 <unsized>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE

.include "kernel.inc"
kernel weak
  s_endpgm
end weak
.weak weak.kd
kernel unsized
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  s_endpgm
metadata
