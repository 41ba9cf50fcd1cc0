// The lines on standard output and the exit codes, which suites written for AMD's driver rely on.

// RUN: %assemble %s -o %t.elf
// RUN: rm -f %t.out && echo text > %t.text && : > %t.empty
// RUN: try() { echo "case $1"; shift; hotswap-rewrite "$@" 2> /dev/null; echo "exit $?"; }
// RUN: { \
// RUN:   try usage %t.elf gfx1250; \
// RUN:   try missing %t.absent %b0-to-a0 --expect-status ERROR; \
// RUN:   try empty %t.empty %b0-to-a0; \
// RUN:   try query %t.text %b0-to-a0; \
// RUN:   try zero-size %t.elf %b0-to-a0 --zero-size; \
// RUN:   try unwritten %t.elf %b0-to-a0 --zero-size --output %t.out; \
// RUN:   try unchecked %t.text %b0-to-a0 --check; \
// RUN:   try expected %t.text %b0-to-a0 --expect-status INVALID_ARGUMENT --output %t.out; \
// RUN:   try unexpected %t.elf %b0-to-a0 --expect-status ERROR; \
// RUN:   try identical %t.elf %b0-to-b0; \
// RUN:   try content %t.elf %b0-to-a0; \
// RUN:   try size %t.elf %b0-to-b0 --entry-trampolines; \
// RUN:   try unwritable %t.elf %b0-to-a0 --output %t.absent/out; \
// RUN:   try dump %t.elf %b0-to-a0 --dump %t.dump --check-idempotent; \
// RUN:   try twice %t.elf %b0-to-a0 --check-idempotent; \
// RUN:   try output %t.elf %b0-to-a0 --output %t.out --output %t.last --check-idempotent; \
// RUN: } | %FileCheck %s --match-full-lines
// RUN: test ! -e %t.out
// RUN: cmp %t.dump %t.last

//      CHECK: case usage
// CHECK-NEXT: FAILED: usage: hotswap-rewrite <elf_file> <source_isa> <target_isa> {{.*}}
// CHECK-NEXT: exit 2
// CHECK-NEXT: case missing
// CHECK-NEXT: FAILED: fopen : {{.*}}.absent
// CHECK-NEXT: exit 2
// CHECK-NEXT: case empty
// CHECK-NEXT: FAILED: fread
// CHECK-NEXT: exit 2
// CHECK-NEXT: case query
// CHECK-NEXT: RESULT: INVALID_ARGUMENT
// CHECK-NEXT: exit 0
// CHECK-NEXT: case zero-size
// CHECK-NEXT: RESULT: INVALID_ARGUMENT
// CHECK-NEXT: exit 0
// CHECK-NEXT: case unwritten
// CHECK-NEXT: RESULT: INVALID_ARGUMENT
// CHECK-NEXT: exit 2
// CHECK-NEXT: case unchecked
// CHECK-NEXT: RESULT: INVALID_ARGUMENT
// CHECK-NEXT: exit 2
// CHECK-NEXT: case expected
// CHECK-NEXT: RESULT: INVALID_ARGUMENT
// CHECK-NEXT: exit 0
// CHECK-NEXT: case unexpected
// CHECK-NEXT: RESULT: SUCCESS
// CHECK-NEXT: FAILED: expected status ERROR, saw SUCCESS
// CHECK-NEXT: exit 1
// CHECK-NEXT: case identical
// CHECK-NEXT: RESULT: SUCCESS
// CHECK-NEXT: exit 0
// CHECK-NEXT: case content
// CHECK-NEXT: FAILED: output content differs from input
// CHECK-NEXT: exit 1
// CHECK-NEXT: case size
// CHECK-NEXT: FAILED: output size {{[0-9]+}} != input size {{[0-9]+}}
// CHECK-NEXT: exit 1
// CHECK-NEXT: case unwritable
// CHECK-NEXT: FAILED: fopen : {{.*}}.absent/out
// CHECK-NEXT: exit 2
// CHECK-NEXT: case dump
// CHECK-NEXT: REWRITE: SUCCESS
// CHECK-NEXT: IDEMPOTENT: YES
// CHECK-NEXT: exit 0
// CHECK-NEXT: case twice
// CHECK-NEXT: REWRITE: SUCCESS
// CHECK-NEXT: IDEMPOTENT: YES
// CHECK-NEXT: exit 0
// CHECK-NEXT: case output
// CHECK-NEXT: RESULT: SUCCESS
// CHECK-NEXT: IDEMPOTENT: YES
// CHECK-NEXT: exit 0

.include "kernel.inc"
kernel tagged, keys=".gfx1250_revision: B0"
  s_endpgm
end tagged
metadata
