// A lone kernel takes the prologue directly, on every gfx12.5 processor and whatever its SGPR
// count. A loop back to the entry does not run the prologue again.

// RUN: %assemble %s -o %t.gfx1250
// RUN: %assemble %s -mcpu=gfx1251 -o %t.gfx1251
// LLVM 22 does not know gfx12-5-generic, so its number goes into e_flags by hand.
// RUN: cp %t.gfx1251 %t.gfx12-5-generic
// RUN: printf '\x5b' | dd of=%t.gfx12-5-generic bs=1 seek=48 conv=notrunc status=none

// RUN: for cpu in gfx1250 gfx1251 gfx12-5-generic; do \
// RUN:   hotswap-rewrite %t.$cpu amdgcn-amd-amdhsa--$cpu amdgcn-amd-amdhsa--$cpu \
// RUN:     --entry-trampolines --check-idempotent --output %t.$cpu.out || exit 1; \
// RUN: done
// RUN: %disassemble %t.gfx1250.out | %FileCheck %s --implicit-check-not=s_get_pc_i64
// RUN: %disassemble %t.gfx1251.out | %FileCheck %s --implicit-check-not=s_get_pc_i64
// RUN: cmp -i 49 %t.gfx1251.out %t.gfx12-5-generic.out
// CHECK: <lone>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mov_b32_e32 v1, 7
// CHECK-NEXT: s_cbranch_scc1 {{.*}} <lone+0x10>
// CHECK-NEXT: s_endpgm

// RUN: %llvm-readelf --symbols --notes %t.gfx1251.out \
// RUN:   | %FileCheck %s --check-prefix=ELF --implicit-check-not=.stub
// ELF-COUNT-2: 28 FUNC GLOBAL PROTECTED {{[0-9]+}} lone
// ELF: .sgpr_count: 105

.include "kernel.inc"
kernel lone, sgprs=105
.Lagain:
  v_mov_b32 v1, 7
  s_cbranch_scc1 .Lagain
  s_endpgm
end lone
metadata
