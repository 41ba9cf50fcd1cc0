// An object in which one kernel has a stub and another has lost its prologue: the second gets a
// stub too, and no code moves.

// RUN: %assemble %s -Wa,-defsym,READY=1 -o %t.elf
// RUN: %assemble %s -o %t.bare
// RUN: env AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS=1 \
// RUN:   hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --output %t.once
// RUN: %llvm-objcopy --dump-section=.text=%t.text %t.bare /dev/null
// RUN: %llvm-objcopy --update-section=.text=%t.text %t.once %t.mixed
// RUN: hotswap-rewrite %t.mixed %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out

// RUN: (%llvm-nm %t.elf; %disassemble %t.out) | %FileCheck %s
// CHECK: [[FIRST:[0-9a-f]+]] T first{{$}}
// CHECK: [[SECOND:[0-9a-f]+]] T second{{$}}
// CHECK: [[FIRST]] <first>:
// CHECK-NEXT: s_nop 1
// CHECK: [[SECOND]] <second>:
// CHECK-NEXT: s_endpgm
// CHECK: <second.stub>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK: <first.stub>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE

.include "kernel.inc"
kernel first
.ifdef READY
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  v_nop
.else
  .fill 4, 4, 0xbf800001
.endif
  s_endpgm
end first
kernel second
  s_endpgm
end second
metadata
