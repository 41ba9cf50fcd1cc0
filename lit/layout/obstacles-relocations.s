// Relocations that could not follow the code, and jumps that a stepping request refuses sooner.

// RUN: LINK=--pack-dyn-relocs=relr %refusals 1 | %check --check-prefix=FORMAT
// RUN: LINK="-z rel" %refusals 1 | %check --check-prefix=FORMAT
// RUN: %build 1 && %obj2yaml %t.elf | sed 's/R_AMDGPU_RELATIVE64/0x7f/' | %yaml2obj -o %t.unknown
// RUN: { hotswap-rewrite %t.unknown %b0-to-a0 --output %t.out 2>&1; echo "exit $?"; } \
// RUN:   | %FileCheck %s --check-prefixes=FORMAT,EXIT
// FORMAT: the code must move, and .rel{{[ra]?}}.dyn holds relocations of a format or type that is not known
// EXIT: exit 1

// RUN: LINK=-r %refusals 2 | %check --check-prefix=PATCHED
// PATCHED: k at <site>: `s_setreg_imm32_b32 {{.*}}`: it must be patched, and a relocation applies to it

// RUN: ISAS="gfx1250-b0 gfx1250-b0" %refusals 3-4 --entry-placement inline | %check --check-prefix=JUMP
// JUMP: k at <site>: `s_add_pc_i64 s[0:1]`: its target is a constant, or an address plus an offset that is not known, so the code cannot move
// JUMP: k at <site>: `s_get_pc_i64 s[2:3]`: the address that it forms is inside an instruction, so the code cannot move

.include "layout.inc"
kernel k
  grow
site:
.if CASE == 2
  .long 0xb9800641, setting@abs32@lo
.elseif CASE == 3
  s_add_pc_i64 s[0:1]
.elseif CASE == 4
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 12
  s_set_pc_i64 s[2:3]
  s_mov_b32 s2, 0x12345
.endif
  s_endpgm
end k
.data
.p2align 3
  .quad site
metadata
