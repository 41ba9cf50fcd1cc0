// The summary is one line, and a notice says that AMD's hook would turn the stubs down.
// -v and AMD's variable add the details, ahead of the result.

// RUN: %assemble %s -o %t.elf
// RUN: rewrite() { env "$1" hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines -o %t.out $2 2>&1; }
// RUN: rewrite AMD_COMGR_EMIT_VERBOSE_LOGS=0 | %FileCheck %s --implicit-check-not=hotswap:
// RUN: rewrite AMD_COMGR_EMIT_VERBOSE_LOGS=0 -v | %FileCheck %s --check-prefixes=DETAIL,CHECK
// RUN: rewrite AMD_COMGR_EMIT_VERBOSE_LOGS=1 | %FileCheck %s --check-prefixes=DETAIL,CHECK
// RUN: rewrite AMD_COMGR_EMIT_VERBOSE_LOGS= | %FileCheck %s --check-prefixes=DETAIL,CHECK
// DETAIL: direct displacement declined:
// DETAIL-NEXT: entry stubs appended
// DETAIL-NEXT: kernel first: entry 0x
// DETAIL-NEXT: kernel second: entry 0x
// CHECK: hotswap: {{.*}}.elf: rewritten: 2 prologues (1 object, 2 kernels, {{[0-9]+}} -> {{[0-9]+}} bytes)
// CHECK-NEXT: hotswap: notice: {{.*}}: the result has several code sections, {{.*}} HSA_HOTSWAP_DISABLE=1
// CHECK-NEXT: RESULT: SUCCESS

.include "kernel.inc"
kernel first
  s_endpgm
end first
kernel second
  s_endpgm
end second
metadata
