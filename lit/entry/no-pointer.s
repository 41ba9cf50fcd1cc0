// The prologue reads s[0:1] as an address. A kernel with no user SGPRs is given the dispatch
// pointer there; one that has something else there gets the form that zeroes a pair of its own.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-placement inline --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s
// CHECK: <nothing>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK: <number>:
// CHECK-NEXT: s_mov_b64 s[64:65], 0
// CHECK-NEXT: v_nop
// CHECK-NEXT: global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE

// RUN: %llvm-objdump -D -j .rodata %t.out | %FileCheck %s --check-prefix=DESCRIPTOR
// DESCRIPTOR: .amdhsa_kernel nothing
// DESCRIPTOR: .amdhsa_user_sgpr_dispatch_ptr 1
// DESCRIPTOR: .amdhsa_kernel number
// DESCRIPTOR: .amdhsa_user_sgpr_dispatch_ptr 0

.include "kernel.inc"
kernel nothing, pointer=0
  s_endpgm
end nothing
kernel number, pointer=0, directive=".amdhsa_user_sgpr_dispatch_id 1"
  s_endpgm
end number
metadata
