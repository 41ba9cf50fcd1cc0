// No compiler builds generic code for A0, so it gets the rules for every A0 target, whatever the
// source is said to be. It stays generic. LLVM 22 cannot write its machine number, 0x5b.

// RUN: %build 0
// RUN: printf '\x5b' | dd of=%t.elf bs=1 seek=48 conv=notrunc status=none
// RUN: for isas in "gfx1250 gfx1250" "gfx1250-a0 gfx1250-a0" "gfx1250 gfx1250-strict" \
// RUN:     "gfx1250-strict gfx1250-strict"; do \
// RUN:   hotswap-rewrite %t.elf $isas --check-idempotent --output %t.out || exit 1; \
// RUN:   od -An -tx1 -j48 -N1 %t.out | grep -q 5b || exit 1; \
// RUN:   printf '\x49' | dd of=%t.out bs=1 seek=48 conv=notrunc status=none; \
// RUN:   %disassemble %t.out | %FileCheck %s || exit 1; \
// RUN: done
// CHECK: <k>:
// CHECK-NEXT: ds_load_b32 v2, v0

// RUN: hotswap-rewrite %t.elf gfx1250-b0 gfx1250-b0 --check
// RUN: hotswap-rewrite %t.elf gfx12-5-generic gfx12-5-generic --check

.include "kernel.inc"
kernel k
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_endpgm
end k
metadata
