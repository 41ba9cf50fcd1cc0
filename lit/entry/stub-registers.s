// A stub finds an SGPR pair even if the kernel claims them all, and never takes an argument's.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s
// CHECK: <fits.stub>:
// CHECK: s_get_pc_i64 s[104:105]
// CHECK: <full.stub>:
// CHECK: s_get_pc_i64 s[{{[0-9]*[02468]}}:
// CHECK: <understated.stub>:
// CHECK: s_get_pc_i64 s[{{3[2-9]|[4-9][0-9]|10[0-4]}}:

// RUN: %llvm-readelf --notes %t.out | %FileCheck %s --check-prefix=NOTE
// NOTE: .name: fits
// NOTE: .sgpr_count: 106
// NOTE: .name: full
// NOTE: .sgpr_count: 105

.include "kernel.inc"
kernel fits, sgprs=104
  s_endpgm
end fits
kernel full, sgprs=105
  s_endpgm
end full
// 32 user SGPRs need the sixth bit of their count.
kernel understated, sgprs=4, directive=".amdhsa_user_sgpr_count 32"
  s_endpgm
end understated
metadata
