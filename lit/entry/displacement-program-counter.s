// Code that computes an address from the program counter is not displaced. Laid out again on
// request, it reaches the same constant.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --output %t.stub
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-placement inline --output %t.inline
// RUN: (%llvm-nm %t.stub; %disassemble %t.stub) | %FileCheck %s --check-prefixes=CHECK,STUB -D#%%x,AT=4
// RUN: (%llvm-nm %t.inline; %disassemble %t.inline) | %FileCheck %s -D#%%x,AT=0x14
// CHECK: [[#%x,CONSTANT:]] r constant
// CHECK: [[#%x,ENTRY:]] T reader{{$}}
// CHECK: s_add_nc_u64 s[2:3], s[2:3], {{(lit64\()?}}0xffffffff[[#%x,0x100000000 + CONSTANT - ENTRY - AT]]
// STUB: <reader.stub>:

.include "kernel.inc"
kernel reader
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], constant@rel64+4
  s_load_b32 s4, s[2:3]
  s_endpgm
end reader

.rodata
constant:
  .long 42
metadata
