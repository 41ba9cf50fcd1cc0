// An object with data and no code comes back as it is, linked or not.

// RUN: %assemble %s -o %t.elf
// RUN: %assemble %s -c -o %t.o
// RUN: for input in %t.elf %t.o; do \
// RUN:   hotswap-rewrite $input %b0-to-a0 --entry-trampolines --check-idempotent --dump %t.out \
// RUN:     | %FileCheck %s && cmp $input %t.out || exit 1; \
// RUN: done
// CHECK: REWRITE: SUCCESS
// CHECK-NEXT: IDEMPOTENT: YES

.include "kernel.inc"
.rodata
.globl table
.type table,@object
table: .long 1, 2, 3
.size table, 12
metadata
