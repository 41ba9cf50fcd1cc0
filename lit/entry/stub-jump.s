// The descriptor leads to the stub's symbol, the stub leads to the kernel, and the descriptor's
// prefetch is cut down to the stub. No other bit of the descriptor changes.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-placement stub --output %t.out
// RUN: (%llvm-nm %t.out; %disassemble %t.out) | %FileCheck %s
// CHECK: [[#%x,KERNEL:]] T only{{$}}
// CHECK: R only.kd
// CHECK: [[#%x,STUB:]] T only.stub
// CHECK: <only.stub>:
// CHECK: s_get_pc_i64 s[8:9]
// CHECK-NEXT: s_add_co_u32 s8, s8, 0x[[#%x,0x100000000 + KERNEL - STUB - 20]]
// CHECK-NEXT: s_add_co_ci_u32 s9, s9, {{-1|lit\(0xffffffff\)}}
// CHECK-NEXT: s_set_pc_i64 s[8:9]

// RUN: address() { %llvm-nm %t.out | awk -v name=$1 '$3 == name { print "0x" $1 }'; }
// RUN: %llvm-objcopy --dump-section=.rodata=%t.old %t.elf /dev/null
// RUN: %llvm-objcopy --dump-section=.rodata=%t.new %t.out /dev/null
// RUN: test $(od -An -td8 -j16 -N8 %t.new) -eq $(($(address only.stub) - $(address only.kd)))
// RUN: cmp -n 16 %t.old %t.new
// RUN: cmp -i 24 -n 20 %t.old %t.new
// RUN: test $(od -An -tu4 -j44 -N4 %t.new) -eq $(($(od -An -tu4 -j44 -N4 %t.old) - (198 << 4)))
// RUN: cmp -i 48 %t.old %t.new

// RUN: %llvm-readelf --symbols --section-headers %t.out | %FileCheck %s --check-prefix=SYMBOL
// SYMBOL: ] .text
// SYMBOL: [{{ *}}[[#POOL:]]] {{.*}} AX
// SYMBOL: 256 FUNC GLOBAL DEFAULT [[#POOL]] only.stub

.include "kernel.inc"
kernel only, vgprs=200, directive=".amdhsa_inst_pref_size 200"
  s_endpgm
end only
metadata
