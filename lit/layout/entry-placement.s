// --entry-placement overrides the choice that the edits would make.

// RUN: placed() { grep "\"placement\": \"$1\"" %t.json; }

// With no option, prologues go in line if a patch moves the code anyway, and otherwise in stubs.
// RUN: %listing 1 --entry-trampolines --report %t.json | %FileCheck %s --check-prefix=INLINE
// RUN: placed relayout
// RUN: %listing 0 --entry-trampolines --report %t.json | %FileCheck %s --check-prefix=STUBS
// RUN: placed stubs

// RUN: %listing 0 --entry-placement inline --report %t.json | %FileCheck %s --check-prefix=INLINE
// RUN: placed relayout
// RUN: %listing 1 --entry-placement stub --report %t.json | %FileCheck %s --check-prefix=STUBS
// RUN: placed relayout
// RUN: %llvm-objdump -t %t.out | grep -E '\.text\.stubs\s.* second.stub'

// RUN: %quietly 0 --report %t.json
// RUN: placed in-place

// INLINE-NOT: .stub
// INLINE: first [[#%x,FIRST:]]
// INLINE-NOT: .stub
// INLINE: second [[#FIRST + 512]]
// INLINE-NOT: .stub
// INLINE: [[#FIRST]] global_prefetch_b8
// INLINE: [[#FIRST + 16]] s_sleep 1
// INLINE: [[#FIRST + 512]] global_prefetch_b8
// INLINE: [[#FIRST + 528]] s_sleep 2

// STUBS: second [[#%x,SECOND:]]
// STUBS: second.stub [[#%x,STUB:]]
// STUBS: [[#SECOND]] s_sleep 2
// STUBS: [[#STUB]] global_prefetch_b8
// STUBS: s_add_co_u32 s8, s8, 0x[[#0x100000000 + SECOND - STUB - 20]]

.include "layout.inc"
kernel first
  s_sleep 1
.if CASE == 0
  s_barrier_signal_isfirst -1
  s_nop 1
.else
  grow
.endif
  nops 60
  s_endpgm
end first
kernel second
  s_sleep 2
  s_endpgm
end second
metadata
