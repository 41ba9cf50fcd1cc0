// The forms of a thunk whose body is out of a branch's reach.

// RUN: thunks() { %disassemble --no-leading-addr -j .text.thunks %t.out | sed 's| *//.*||'; }

// The pair is one that no code writes and the convention gives to nobody. A function that is too
// small for the jump branches to it.
// RUN: %quietly 0
// RUN: thunks | %check --check-prefix=FAR
// FAR: <large.thunk>:
// FAR-NEXT: s_wait_kmcnt 0x0
// FAR-NEXT: s_get_pc_i64 s[42:43]
// FAR-NEXT: s_add_nc_u64 s[42:43], s[42:43], 0x{{[0-9a-f]+}}
// FAR-NEXT: s_set_pc_i64 s[42:43]
// FAR: <small.thunk>:
// FAR-NEXT: s_branch {{.*}}
// RUN: %llvm-readelf --notes %t.out | grep 'sgpr_count: *46'

// If all are written, it is one that no caller reads afterwards.
// RUN: %quietly 1
// RUN: thunks | %check --check-prefix=DEAD
// DEAD: s_get_pc_i64 s[58:59]

// If there is none, branches must do, and those cannot cross the data.
// RUN: %refusals 2 | %check --check-prefix=REFUSED
// REFUSED: large at <site>: `s_nop 1`: a pointer leads here, and no thunk can reach the new code: {{.*}}

// A tag in the low bits of a pointer leaves the function its thunk.
// RUN: %quietly 3
// RUN: thunks | %check --check-prefix=TAGGED
// TAGGED: <large.thunk>:

.include "layout.inc"
.include "../../rules/Inputs/registers.inc"
kernel k, sgprs=42
  grow
  s_mov_b32 s41, 0
.if CASE == 1 || CASE == 2
  .irp first, 40, 56, 72, 88
  s_load_b256 s[\first:\first + 7], s[0:1], 0
  .endr
.endif
  s_swap_pc_i64 s[30:31], s[2:3]
.if CASE == 1
  read sgpr, 0, 57
.elseif CASE == 2
  read_all_sgprs
.endif
  s_endpgm
end k

function large, 4
site:
  .rept 8
  s_nop 1
  .endr
  s_set_pc_i64 s[30:31]
end large
function small
  s_set_pc_i64 s[30:31]
end small
function last
  s_set_pc_i64 s[30:31]
end last

.data
.if CASE == 3
  .quad large + 9
.else
  .quad large, small, last
.endif
.bss
  .zero 200000
metadata
