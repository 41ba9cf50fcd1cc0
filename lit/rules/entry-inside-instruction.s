// A kernel that starts inside an instruction makes the same bytes two different programs.

// RUN: %refusals 1 | %check
// CHECK: outer at <site>: `.long 0xbe8200ff`: a symbol or a kernel's entry starts inside this instruction

// The entry prevails over an instruction that never runs, and over data. Behind a stub, only a
// symbol could.
// RUN: %quietly 2-3 --entry-placement stub
// RUN: echo '{ local: k; };' > %t.map
// RUN: export LINK="--version-script=%t.map --strip-all"
// RUN: %quietly 2-3 --entry-placement inline
// RUN: %refusals 2-3 --entry-placement stub | %check --check-prefix=STUB
// STUB-COUNT-2: k at {{.*}}: its entry has no function symbol and lies in data or inside an instruction, so it can have no stub

.include "kernel.inc"
function outer, 8
.if CASE == 1
  s_nop 0
.else
  s_endpgm
.endif
  .fill 62, 4, 0xbf800000
.if CASE < 3
site: .long 0xbe8200ff // s_mov_b32 s2, with the next word as its literal
.else
.globl table
.type table, @object
.size table, 8
table: .long 0
.endif
kernel k
  s_endpgm
end k
  s_set_pc_i64 s[30:31]
end outer
metadata
