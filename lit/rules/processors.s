// The stepping rules are for gfx1250 code, from B0 to A0, and for nothing else.

// RUN: %patch 0 | %check
// CHECK: <k>:
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: ds_load_b32 v2, v0

// gfx1250-strict is machine 0xeb, which LLVM 22 cannot write. It needs prologues all the same.
// RUN: cp %t.elf %t.strict
// RUN: printf '\xeb' | dd of=%t.strict bs=1 seek=48 conv=notrunc status=none
// RUN: hotswap-rewrite %t.strict %b0-to-a0 --output %t.same
// RUN: cmp %t.strict %t.same
// RUN: hotswap-rewrite %t.strict gfx1250-strict gfx1250-strict --entry-trampolines --output %t.entry
// RUN: printf '\x49' | dd of=%t.entry bs=1 seek=48 conv=notrunc status=none
// RUN: %disassemble %t.entry | %FileCheck %s --check-prefix=ENTRY

// RUN: CPU=gfx1251 %unchanged 0
// RUN: CPU=gfx1251 %patch 0 --entry-trampolines | %FileCheck %s --check-prefix=ENTRY
// ENTRY: <k>:
// ENTRY-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// ENTRY-NEXT: v_nop
// ENTRY-NEXT: s_clause
// ENTRY-NEXT: ds_load_2addr_b32

// RUN: ISAS="gfx1250-a0 gfx1250-a0" %unchanged 0
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %unchanged 0

.include "kernel.inc"
kernel k
  s_clause 0
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_endpgm
end k
metadata
