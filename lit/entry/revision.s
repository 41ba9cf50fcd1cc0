// With nothing to patch, a B0-to-A0 request still changes the revision tag: one byte of the file.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --check-idempotent --output %t.out
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --strict-mode --output %t.strict
// RUN: cmp %t.out %t.strict
// RUN: test $(cmp -l %t.elf %t.out | wc -l) -eq 1
// RUN: %llvm-readelf --notes %t.out | %FileCheck %s --implicit-check-not=revision
// CHECK: .gfx1250_revision: A0
// CHECK: .name: tagged
// CHECK: .name: untagged

.include "kernel.inc"
kernel tagged, keys=".gfx1250_revision: B0"
  s_endpgm
end tagged
kernel untagged
  s_endpgm
end untagged
metadata
