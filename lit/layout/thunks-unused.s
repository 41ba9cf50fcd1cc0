// An offset from data that falls inside a kernel gets a thunk, which nobody calls. In the result it
// must not count as an entry, at which tensor operations may be in flight and banks are unknown.

// RUN: %quietly 0
// RUN: %llvm-nm %t.out | grep '0x.*[.]thunk'
// RUN: %quietly 1
// RUN: %disassemble -j .text.thunks %t.out | grep s_set_pc_i64

.include "layout.inc"
kernel k, sgprs=14
  outgrow
  s_mov_b32 s4, 0
inside: tensor_load_to_lds s[0:3], s[4:11]
  s_endpgm
end k
function last
  nops 8
  s_endpgm
end last
.data
  .quad inside
.bss
  .zero 200000 * CASE
metadata
