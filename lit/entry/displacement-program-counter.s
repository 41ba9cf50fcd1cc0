// Code that uses the program counter is displaced if every use is resolved. Otherwise it gets a stub.

// A constant stays where it is, so the distance to it shrinks.
// RUN: %assemble %s -Wa,-defsym,CASE=1 -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: (%llvm-nm %t.out; %disassemble %t.out) | %FileCheck %s --check-prefix=DATA --implicit-check-not=.stub
// DATA: [[#%x,CONSTANT:]] r constant
// DATA: [[#%x,ENTRY:]] T k{{$}}
// DATA: <k>:
// DATA-NEXT: global_prefetch_b8
// DATA: s_add_nc_u64 s[2:3], s[2:3], {{(lit64\()?}}0xffffffff[[#%x,0x100000000 + CONSTANT - ENTRY - 0x14]]

// A jump from the code in front follows its target.
// RUN: %assemble %s -Wa,-defsym,CASE=2 -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: (%llvm-nm %t.out; %disassemble %t.out) | %FileCheck %s --check-prefix=JUMP --implicit-check-not=.stub
// JUMP: [[#%x,FRONT:]] t front
// JUMP: [[#%x,TARGET:]] t target
// JUMP: s_add_co_u32 s2, s2, 0x[[#%x,TARGET - FRONT - 4]]
// JUMP: <k>:
// JUMP-NEXT: global_prefetch_b8

// RUN: for case in 3 4; do \
// RUN:   %assemble %s -Wa,-defsym,CASE=$case -o %t.elf && \
// RUN:   hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --output %t.out --report - 2> %t.log && \
// RUN:   %llvm-nm %t.out || exit 1; \
// RUN: done | %FileCheck %s --check-prefix=STUB
// STUB: s_add_co_ci_u32 {{.*}} its distance has no room for a correction
// STUB: k.stub
// STUB: s_swap_pc_i64 {{.*}} its target is not known
// STUB: k.stub

.include "kernel.inc"
.if CASE == 2 || CASE == 3
function front
  s_get_pc_i64 s[2:3]
  s_add_co_u32 s2, s2, 0x100
  .if CASE == 2
    s_add_co_ci_u32 s3, s3, lit(0)
  .else
    s_add_co_ci_u32 s3, s3, 0
  .endif
  s_set_pc_i64 s[2:3]
end front
.endif

kernel k
.if CASE == 1
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], constant@rel64+4
  s_load_b32 s4, s[2:3]
.elseif CASE == 4
  s_swap_pc_i64 s[30:31], s[0:1]
.else
  s_nop 0
.endif
target:
  s_endpgm
end k

.rodata
constant:
  .long 42
metadata
