// `gfx1250 gfx1250-strict` gives the code of `gfx1250 gfx1250-a0`, under the other name.

// RUN: %assemble %s -o %t.elf
// RUN: %assemble %s -c -o %t.o
// RUN: for input in %t.elf %t.o; do \
// RUN:   hotswap-rewrite $input gfx1250 gfx1250-strict --check-idempotent --output %t.strict && \
// RUN:   hotswap-rewrite %t.strict gfx1250-strict gfx1250-strict --check && \
// RUN:   %llvm-readelf --file-header --notes %t.strict | %FileCheck %s && \
// RUN:   hotswap-rewrite $input gfx1250 gfx1250-a0 --output %t.a0 && \
// RUN:   cmp <(%llvm-readelf -x .text %t.a0) <(%llvm-readelf -x .text %t.strict) || exit 1; \
// RUN: done
// CHECK: Flags: 0x5eb
// CHECK: .gfx1250_revision: A0
// CHECK: amdhsa.target: 'amdgcn-amd-amdhsa--gfx1250-strict:xnack-'

// Whatever the source is said to be, code that is relabelled gets all the rules.
// RUN: hotswap-rewrite %t.o gfx1250-a0 gfx1250-strict --output %t.relabelled
// RUN: cmp %t.strict %t.relabelled

// RUN: not hotswap-rewrite %t.strict gfx1250-strict gfx1250 --check 2>&1 \
// RUN:   | %FileCheck %s --check-prefix=BACK
// BACK: cannot rewrite gfx1250-strict code for gfx1250

// RUN: sed s/--gfx1250:xnack-/--gfx1200:xnack-/ %t.elf > %t.other
// RUN: not hotswap-rewrite %t.other gfx1250 gfx1250-strict --check 2>&1 \
// RUN:   | %FileCheck %s --check-prefix=OTHER
// OTHER: its amdhsa.target is 'amdgcn-amd-amdhsa--gfx1200:xnack-', so it cannot be relabelled

.include "kernel.inc"
.macro write_note_with_target entries
  .amdgpu_metadata
{amdhsa.version: [1, 2], amdhsa.target: "amdgcn-amd-amdhsa--gfx1250:xnack-", amdhsa.kernels: [\entries]}
  .end_amdgpu_metadata
.endm

kernel k, keys=".gfx1250_revision: B0"
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_endpgm
end k
with_entries write_note_with_target
