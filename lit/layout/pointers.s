// Pointers and exported symbols keep their values, and thunks lead from there to the code. The other
// symbols name the bodies.

// RUN: LINK="-init=start" %listing 0 --diff > %t.listing
// RUN: (cat %t.listing; %llvm-readelf -dr %t.out) | %FileCheck %s
// CHECK: alias [[#%x,ALIAS:]] 1c
// CHECK: alias.thunk [[#%x,THUNK:]] 4
// CHECK: inner [[#%x,INNER:]] 0
// CHECK: method [[#ALIAS]] 1c
// CHECK: start [[#%x,START:]] 4
// CHECK: [[#ALIAS]] s_sleep 1
// CHECK: [[#INNER]] s_sleep 2
// CHECK: [[#START]] s_set_pc_i64 s[4:5]
// CHECK: [[#THUNK]] s_branch [[#%u,div(ALIAS - THUNK - 4, 4)]]
// CHECK: [[#THUNK + 12]] s_branch [[#%u,div(INNER - THUNK - 16, 4)]]
// CHECK: [[#THUNK + 20]] s_branch [[#%u,div(START - THUNK - 24, 4)]]
// CHECK: (INIT) 0x[[#START]]

// RUN: held() { %llvm-readelf -x .rela.dyn $1; %llvm-nm -D $1 | grep alias; }
// RUN: diff <(held %t.elf) <(held %t.out)
// RUN: grep -c '@@ thunk' %t.result | grep -x 3

// The result can be stripped, though that renumbers the thunks' section.
// RUN: %llvm-strip %t.out -o %t.stripped && hotswap-rewrite %t.stripped %b0-to-a0 --check
// RUN: diff <(held %t.elf) <(held %t.stripped)

// The rest of the old range faults when it is run.
// RUN: %llvm-objcopy -O binary -j .text.thunks %t.out - | od -An -v -tx4 -w4 | cut -c2-5 | xargs \
// RUN:   | grep -x 'bfa0 0000 0000 bfa0 0000 bfa0'

// An offset from data that falls on the end of the code stays too, so the code cannot grow there.
// RUN: LINK="-Ttext=0x10000 -Tdata=0x20000" %quietly 1
// RUN: %llvm-readelf -r %t.out | grep 'RELATIVE64 *1000c$'
// RUN: %llvm-nm %t.out | grep '23000 T k$'

.include "layout.inc"
kernel k, sgprs=34
.if CASE == 1
  grow
  s_endpgm
.data
table: .quad table - 0x10000 + 12
.else
  outgrow
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], alias@gotpcrel+4
  s_load_b64 s[2:3], s[2:3], 0
  s_wait_kmcnt 0
  s_swap_pc_i64 s[30:31], s[2:3]
  s_endpgm
end k

.globl alias, start
.hidden start
.set alias, method
function method
  s_sleep 1
  grow
inner: s_sleep 2
  s_set_pc_i64 s[30:31]
end method
function start
  s_set_pc_i64 s[4:5]
end start

.section .data.rel.ro, "aw"
  .quad method, inner, alias + 12
.section .init_array, "aw", @init_array
  .quad start
.endif
metadata
