// Far branches at the edges: to a section's first address, past a function with an unknown word,
// across data, and into another section of a relocatable object.

// RUN: %quietly 0
// RUN: %walk back past | %check
// CHECK: back: markers [1], 0 nops, 2 jumps
// CHECK: past: markers [2], 0 nops, 2 jumps

// RUN: LINK=-r %patch 1 | %check --check-prefix=DATA
// DATA: s_get_pc_i64 [[PAIR:s.*]]
// DATA-NEXT: s_add_nc_u64 [[PAIR]], [[PAIR]], lit64(0x493f4)
// DATA-NEXT: s_set_pc_i64 [[PAIR]]

// RUN: LINK=-r %refusals 2 | %check --check-prefix=LINKED
// LINKED: k at <site>: `s_call_i64 {{.*}}`: it leads to another section, which it would no longer reach once linked

.include "layout.inc"
kernel k
.if CASE == 0
1:s_sleep 1
  s_endpgm
  outgrow
  nops 32768 - 1203
back: s_cbranch_scc0 1b
past: s_call_i64 s[30:31], 2f
  outgrow
  nops 19600
  s_endpgm
end k
function unknown
  nops 11900
  s_endpgm
  .long 0xffffffff
end unknown
function callee
2:s_sleep 2
.elseif CASE == 1
  s_add_pc_i64 300000
  .type table,@object
table: .zero 300000
  .size table, 300000
.else
site: s_call_i64 s[30:31], callee
  .rept 12000
  grow
  .endr
  s_endpgm
.section .text.callee, "ax"
function callee
.endif
  s_endpgm
metadata
