// Every clause becomes a no-op in place, whether or not one of its members is patched.

// RUN: %patch 0 | %check
// RUN: diff <(%llvm-readelf -SW %t.elf) <(%llvm-readelf -SW %t.out)

.include "kernel.inc"
kernel k
  s_clause 1
  global_load_b32 v1, v0, s[0:1]
  global_load_b32 v2, v0, s[0:1] offset:4
  s_clause 1
  s_load_b32 s2, s[0:1], 0
  s_load_b32 s3, s[0:1], 4
  s_mov_b32 s4, 0xbf850001 // the bits of a clause, as a literal
  s_endpgm
end k
// CHECK: <k>:
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: global_load_b32 v1, v0, s[0:1]
// CHECK-NEXT: global_load_b32 v2, v0, s[0:1] offset:4
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: s_load_b32 s2, s[0:1], 0x0
// CHECK-NEXT: s_load_b32 s3, s[0:1], 0x4
// CHECK-NEXT: s_mov_b32 s4, 0xbf850001

function uncalled
  s_clause 63
  s_set_pc_i64 s[30:31]
end uncalled
// CHECK: <uncalled>:
// CHECK-NEXT: s_nop 0

metadata
