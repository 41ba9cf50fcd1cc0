// Data among the code is copied, whatever it looks like, and keeps its alignment. It is known by
// its symbol, or because it is loaded from and no path leads to it.

// RUN: %quietly 0
// RUN: (%llvm-nm %t.out; %disassemble %t.out; %llvm-objdump -s -j .text %t.out) | %FileCheck %s
// CHECK: [[#%x,TYPED:]] t typed
// CHECK: [[#%x,UNTYPED:]] t untyped
// CHECK: s_get_pc_i64 s[2:3] // [[#%.12X,PC:]]
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#%x,UNTYPED - PC - 4]])
// CHECK: [[#UNTYPED]] 00000000 00000000 00000000 00000000
// CHECK-NEXT: 010085bf 0001dcd8 00000002 0200a0bf
// CHECK: [[#TYPED]] 00000000 00000000 00000000 00000000
// CHECK-NEXT: 010085bf 0001dcd8 00000002 0200a0bf

.include "layout.inc"
.macro table name, align
  .p2align \align
\name:
  .zero 16 // not fill, though it follows the end of a path
  s_clause 1
  grow
  s_branch 2
.endm

kernel k
  s_get_pc_i64 s[2:3]
0:s_add_nc_u64 s[2:3], s[2:3], untyped - 0b
  s_cbranch_execz 1f
  s_load_b128 s[4:7], s[2:3], 0
  grow
  grow
1:s_endpgm
  table untyped, 4
end k
.type typed,@object
  table typed, 6
end typed
metadata
