// Tables of distances to functions. In a relocatable object each slot's relocation lies past its
// function by the slot's offset, and it is the function that counts.

// RUN: slots() { ld.lld -shared $1 -o %t.so; %llvm-objcopy -O binary -j .table %t.so - | od -An -td4 -w4 \
// RUN:   | while read slot; do ((slot == 0)) || printf '%%016x\n' $((0x$(symbol table) + slot)); done; }
// RUN: symbol() { %llvm-nm %t.so | grep " $1$" | cut -d' ' -f1; }
// RUN: LINK=-r %patch 0 | %check
// RUN: slots %t.out > %t.slots
// RUN: diff %t.slots <(for name in first second third second; do symbol $name; done)

// Such a function may be called from another object, so s30 to s39 are not free in it.
// CHECK: s_mov_b32 s40, s4

// RUN: LINK=-r %refusals 1 | %check --check-prefix=REFUSED
// REFUSED: first at <site>: {{.*}}: a table of distances leads into this function, and no symbol shows from where they count{{.*}}

// A number among others that looks like a distance gets a thunk, but gives the function no callers.
// RUN: LINK="-Ttext=0x2000 --section-start=.table=0x1000" %patch 2 | %check --check-prefix=LOOKALIKE
// RUN: %llvm-nm %t.out | grep first.thunk
// LOOKALIKE: s_mov_b32 s33, s4

.include "layout.inc"
function first
site: grow
  tensor_load_to_lds s[0:3], s[4:11]
one: s_cmp_eq_u32 s4, 0
two: s_nop 1
  s_set_pc_i64 s[30:31]
end first
.irp name, second, third
function \name
  grow
  s_set_pc_i64 s[30:31]
end \name
.endr
kernel k, sgprs=34
  s_get_pc_i64 s[12:13]
  s_add_nc_u64 s[12:13], s[12:13], first@rel64+4
  s_swap_pc_i64 s[30:31], s[12:13]
  s_endpgm
end k

.section .table, "a"
.if CASE == 0
table: .long first - table, second - table, 0, third - table, second - table
.elseif CASE == 1
table: .long one - table, two - table
.else
  .long 7, 0x1000 - 4
.endif
metadata
