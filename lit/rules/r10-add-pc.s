// Each width of the constant form becomes a branch. Far ones are in ../layout/islands-long-jump.s.

// RUN: %patch 0 | %check
// RUN: %refusals 1-3 | %check --check-prefix=REFUSED

.include "kernel.inc"
kernel k
.if CASE == 0
0:s_add_pc_i64 4
  s_mov_b32 s2, 1
  .long 0xbe804bff, 4 // a 32-bit literal
  s_mov_b32 s2, 2
  s_add_pc_i64 lit64(4)
  s_mov_b32 s2, 3
  s_cbranch_scc0 1f
  s_add_pc_i64 lit64(-52)
1:
// CHECK: <k>:
// CHECK-NEXT: s_branch 1
// CHECK-NEXT: s_mov_b32 s2, 1
// CHECK-NEXT: s_branch 1
// CHECK-NEXT: s_mov_b32 s2, 2
// CHECK-NEXT: s_branch 1
// CHECK-NEXT: s_mov_b32 s2, 3
// CHECK-NEXT: s_cbranch_scc0 1
// CHECK-NEXT: s_branch [[#0x10000 - 8]]
// CHECK-NEXT: s_endpgm

.elseif CASE == 1
site: s_add_pc_i64 s[0:1]
// REFUSED: k at <site>: `s_add_pc_i64 s[0:1]`: its distance is in a register, or leads to no instruction (R10-add-pc)
.elseif CASE == 2
site: s_add_pc_i64 4
  s_mov_b32 s2, 0x12345
// REFUSED: k at <site>: `s_add_pc_i64 4`: its target is inside an instruction or in data, so what runs there is not known
.else
site: s_add_pc_i64 0x100000
// REFUSED: k at <site>: `s_add_pc_i64 0x100000`: its distance is in a register, or leads to no instruction (R10-add-pc)
.endif
  s_endpgm
end k
metadata
