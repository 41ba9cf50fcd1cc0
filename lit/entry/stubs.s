// Displacing the first of several kernels would misalign the rest, so each gets a stub. A word
// that does not decode is no obstacle, since no path reaches it.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --output %t.plain | %FileCheck %s --check-prefix=API
// RUN: cmp %t.elf %t.plain
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --output %t.out \
// RUN:   | %FileCheck %s --check-prefix=API
// API: RESULT: SUCCESS

// Naming the steppings changes nothing, and neither does a second rewrite.
// RUN: hotswap-rewrite %t.elf amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+ \
// RUN:   amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific- --entry-trampolines --output %t.named
// RUN: cmp %t.out %t.named
// RUN: hotswap-rewrite %t.out %b0-to-a0 --entry-trampolines --output %t.again
// RUN: cmp %t.out %t.again

// RUN: %llvm-objcopy --dump-section=.text=%t.old-text %t.elf /dev/null
// RUN: %llvm-objcopy --dump-section=.text=%t.new-text %t.out /dev/null
// RUN: cmp %t.old-text %t.new-text

// RUN: %disassemble %t.out | %FileCheck %s
// CHECK: 00 <small.stub>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_get_pc_i64 s[8:9]
// CHECK: s_set_pc_i64 s[8:9]
// CHECK-NEXT: s_code_end
// CHECK: 00 <large.stub>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_get_pc_i64 s[66:67]
// CHECK: 00 <odd.stub>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_get_pc_i64 s[10:11]

// RUN: %llvm-readelf --notes %t.out | %FileCheck %s --check-prefix=NOTE
// NOTE: .name: small
// NOTE: .sgpr_count: 10
// NOTE: .name: large
// NOTE: .sgpr_count: 68
// NOTE: .name: odd
// NOTE: .sgpr_count: 12

.include "kernel.inc"
kernel small
  v_mov_b32 v1, 1
  s_endpgm
end small
kernel large, sgprs=66
  s_endpgm
end large
kernel odd, sgprs=9
  s_endpgm
  .long 0xffffffff
end odd
metadata
