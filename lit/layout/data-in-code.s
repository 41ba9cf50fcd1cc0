// Data among the code keeps its bytes and its address, whatever it looks like. It is known by its
// symbol, because it is loaded from and no path leads to it, or because it could not run.

// RUN: tables() { %llvm-nm $1 | grep -E 'typed|passed'; }
// RUN: %quietly 0 && diff <(tables %t.elf) <(tables %t.out)
// RUN: old_range() { %llvm-objcopy -O binary -j .text.thunks %t.out - | od -An -v -tx4 | xargs; }
// RUN: (%llvm-nm %t.out; %disassemble %t.out; old_range) | %FileCheck %s
// CHECK: [[#%x,PASSED:]] t passed
// CHECK: [[#%x,TYPED:]] t typed
// CHECK: [[#%x,UNTYPED:]] t untyped
// CHECK: s_get_pc_i64 s[2:3] // [[#%.12X,PC:]]
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[2:3], 0xffffffff[[#%x,0x100000000 + UNTYPED - PC - 4]]
// CHECK: bf850001 d8dc0100 02000000 bfa00002
// CHECK-SAME: bf850001 d8dc0100 02000000 bfa00002
// CHECK-SAME: bf850001 d8dc0100 02000000 bf850001

// In a relocatable object the data moves with its section, and keeps its alignment.
// RUN: LINK=-r %quietly 0
// RUN: (%llvm-nm %t.out; %llvm-objdump -s -j .text %t.out) | %FileCheck %s --check-prefix=MOVED
// MOVED: [[#%x,TYPED:]] t typed
// MOVED: [[#%.4x,TYPED]] 00000000 00000000 00000000 00000000
// MOVED-NEXT: 010085bf 0001dcd8 00000002 0200a0bf

// Bytes that could be a function which returns, and that no symbol covers, may be either.
// RUN: %refusals 1 | %check --check-prefix=PATCHED
// PATCHED: {{.*}} at <site>: `s_clause 0x1`: it would be patched, but no path and no symbol shows whether this is code or data
// RUN: %refusals 2 | %check --check-prefix=EITHER
// EITHER: {{.*}} at <site>: `s_set_pc_i64 s[30:31]`: no path and no symbol shows whether this is code or data, so the code cannot move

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
  s_get_pc_i64 s[2:3]
0:s_add_nc_u64 s[2:3], s[2:3], passed - 0b
  v_mov_b64 v[4:5], s[2:3]
  grow
  grow
1:s_endpgm
  table untyped, 4
end k
.type typed,@object
  table typed, 6
end typed
.p2align 4
passed:
site:
.if CASE < 2
  s_clause 1
  grow
  s_clause 1
.endif
.if CASE > 0
  s_set_pc_i64 s[30:31]
.endif
metadata
