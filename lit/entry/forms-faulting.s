// One compiler prefetched through v[0:1], which is no address and faults. A prologue in front
// would not help: the instruction itself has to go, whatever the request.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.a0
// RUN: hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --check-idempotent --output %t.b0
// RUN: %disassemble %t.a0 | %FileCheck %s --implicit-check-not=", off"
// RUN: %disassemble %t.b0 | %FileCheck %s --implicit-check-not=", off"
// CHECK: <faulting>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_endpgm

.include "kernel.inc"
kernel faulting
  global_prefetch_b8 v[0:1], off scope:SCOPE_SE
  v_nop
  s_endpgm
end faulting
// Here s[0:1] is no address either.
kernel no_pointer, pointer=0, directive=".amdhsa_user_sgpr_dispatch_id 1"
  global_prefetch_b8 v[0:1], off scope:SCOPE_SE
  v_nop
  s_endpgm
end no_pointer
metadata
