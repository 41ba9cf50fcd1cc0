// An object with data and no code comes back as it is, linked or not.

// RUN: %assemble %s -o %t.elf
// RUN: %assemble %s -c -o %t.o
// RUN: for input in %t.elf %t.o; do \
// RUN:   hotswap-rewrite $input %b0-to-a0 --entry-trampolines --check-idempotent --dump %t.out \
// RUN:     | %FileCheck %s && cmp $input %t.out || exit 1; \
// RUN: done
// CHECK: REWRITE: SUCCESS
// CHECK-NEXT: IDEMPOTENT: YES

// The loader looks at its header all the same, so it is relabelled.
// RUN: for input in %t.elf %t.o; do \
// RUN:   hotswap-rewrite $input gfx1250 gfx1250-strict --check-idempotent --output %t.out && \
// RUN:   %llvm-readelf --file-header %t.out | %FileCheck %s --check-prefix=STRICT || exit 1; \
// RUN: done
// STRICT: Flags: 0x5eb

// RUN: %llvm-objcopy --remove-section=.text %t.o %t.removed
// RUN: hotswap-rewrite %t.removed %b0-to-a0 2>&1 | %FileCheck %s --check-prefix=REMOVED
// REMOVED: it has no .text section
// REMOVED-NEXT: RESULT: INVALID_ARGUMENT

.include "kernel.inc"
.rodata
.globl table
.type table,@object
table: .long 1, 2, 3
.size table, 12
metadata
