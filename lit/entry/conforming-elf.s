// Whatever the placement, the result is an ELF file that LLVM's tools read without a warning, and
// that is still fit after they have written it anew.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf gfx1250-a0 gfx1250-a0 --entry-placement stub --output %t.stub
// RUN: hotswap-rewrite %t.elf gfx1250-a0 gfx1250-a0 --entry-placement inline --output %t.inline
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --output %t.moved
// RUN: for out in %t.stub %t.inline %t.moved; do \
// RUN:   %llvm-readelf --all $out 2>&1 | %FileCheck %s --implicit-check-not=warning \
// RUN:   && %llvm-readelf -l $out | awk '$1 == "LOAD" { print $3 }' | sort -c \
// RUN:   && %llvm-strip $out -o $out.stripped && %llvm-objcopy $out $out.copied \
// RUN:   && hotswap-rewrite $out.stripped gfx1250-a0 gfx1250-a0 --entry-trampolines --check \
// RUN:   && hotswap-rewrite $out.copied gfx1250-a0 gfx1250-a0 --entry-trampolines --check \
// RUN:   && diff <(%llvm-nm %t.elf | grep -i ' [bdr] ') <(%llvm-nm $out | grep -i ' [bdr] ') \
// RUN:   || exit 1; \
// RUN: done
// CHECK: .name: second

.include "kernel.inc"
// Once patched, this is too long for the gap behind .text.
kernel first
  .rept 2000
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  .endr
  s_endpgm
end first
kernel second
  s_endpgm
end second

.data
variable: .long 1
.bss
zeros: .skip 100000
metadata
