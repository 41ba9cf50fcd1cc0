// A B0-to-B0 request goes straight to stubs and patches nothing. Stub symbols are opt-in.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-b0 --output %t.plain
// RUN: cmp %t.elf %t.plain

// RUN: hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s --implicit-check-not='.stub>'
// CHECK: <ready>:
// CHECK-NEXT: global_prefetch_b8
// CHECK: <bare>:
// CHECK-NEXT: ds_load_2addr_b32
// CHECK-NEXT: s_endpgm
// CHECK: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_get_pc_i64 s[8:9]
// CHECK-NEXT: s_add_co_u32 s8, s8,
// CHECK-NEXT: s_add_co_ci_u32 s9, s9,
// CHECK-NEXT: s_set_pc_i64 s[8:9]
// CHECK-NOT: s_get_pc_i64

// RUN: env AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS=true \
// RUN:   hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --output %t.not-one
// RUN: cmp %t.out %t.not-one
// RUN: env AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS=1 \
// RUN:   hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --output %t.named
// RUN: %llvm-readelf --symbols --notes %t.named \
// RUN:   | %FileCheck %s --check-prefix=NAMED --implicit-check-not=ready.stub
// NAMED: bare.stub
// NAMED: .name: ready
// NAMED: .sgpr_count: 8
// NAMED: .gfx1250_revision: B0
// NAMED: .name: bare
// NAMED: .sgpr_count: 10

.include "kernel.inc"
kernel ready
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  v_nop
  s_endpgm
end ready
kernel bare, keys=".gfx1250_revision: B0"
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  s_endpgm
end bare
metadata
