// An obstacle counts only if it can run and the code must move.

// RUN: %patch 0 | %check
// RUN: grep 'slides at .*`.long 0xffffffff`: copied, but it is no known instruction' %t.log
// RUN: %patch 1 | %check --check-prefix=STILL

.include "layout.inc"
.if CASE == 0
kernel k
  outgrow
  s_endpgm
  .long 0xffffffff
  s_branch 0x4000
end k
// CHECK: s_endpgm
// CHECK-NEXT: .long 0xffffffff
// CHECK-NEXT: s_branch 16384

// Nothing is inserted into this one.
kernel slides
  s_endpgm
  .long 0xffffffff
end slides
// CHECK: <slides>:
// CHECK-NEXT: s_endpgm
// CHECK-NEXT: .long 0xffffffff

// This branch leads into an instruction, and after the rewrite to the last one of a patch.
kernel stray
  s_branch 1f
  s_branch 4
1:grow
  s_nop 0
  grow
  s_endpgm
end stray

.else
kernel k
  s_clause 0
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], s[0:1]
  s_set_pc_i64 s[2:3]
end k
// STILL: <k>:
// STILL-NEXT: s_nop 0
// STILL-NEXT: s_get_pc_i64 s[2:3]
// STILL-NEXT: s_add_nc_u64 s[2:3], s[2:3], s[0:1]
.endif
metadata
