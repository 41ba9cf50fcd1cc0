// Metadata belongs to its kernel by name, in whatever order it is listed. Only `second` lacks a
// pointer, so only its count rises.

// RUN: %llvm-mc -triple=amdgcn-amd-amdhsa -mcpu=gfx1250 -filetype=obj -I %S/../Inputs %s -o %t.o
// RUN: ld.lld -shared %t.o -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --entry-placement inline --output %t.out
// RUN: %llvm-readelf --notes %t.out | %FileCheck %s
// CHECK:      .sgpr_count: 2{{$}}
// CHECK-NEXT: .symbol: second.kd
// CHECK:      .sgpr_count: 1{{$}}
// CHECK-NEXT: .symbol: first.kd

.include "kernel.inc"
kernel first, sgprs=1
  s_endpgm
end first
kernel second, sgprs=1, pointer=0
  s_endpgm
end second

.macro entry name, action
  with_entries \action, "{.name: \name, .symbol: \name\().kd, .sgpr_count: 1, .vgpr_count: 8, .max_flat_workgroup_size: 256, .wavefront_size: 32, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .private_segment_fixed_size: 0},"
.endm
.purgem with_entries
keep_entries
entry second, keep_entries
entry first, write_note
