// A pointer in .data names code behind the entry. Displacement would move that code, so the kernel
// gets a stub and the relocation keeps every byte. A pointer to data is no obstacle.

// RUN: %assemble %s -Wl,--defsym=pointee=callback -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines -v --output %t.out 2>&1 \
// RUN:   | %FileCheck %s --check-prefix=LOG
// LOG: direct displacement declined: {{.*}}relocation
// LOG: RESULT: SUCCESS
// RUN: %disassemble %t.out | %FileCheck %s --check-prefix=STUB
// STUB: <caller>:
// STUB-NEXT: s_endpgm
// STUB: <caller.stub>:
// RUN: facts() { %llvm-readelf -r $1 | grep R_AMDGPU_; %llvm-nm $1 | grep callback; }
// RUN: diff <(facts %t.elf) <(facts %t.out)

// RUN: %assemble %s -Wl,--defsym=pointee=slot -o %t.data.elf
// RUN: hotswap-rewrite %t.data.elf %b0-to-a0 --entry-trampolines --output %t.data.out
// RUN: %disassemble %t.data.out | %FileCheck %s --check-prefix=DIRECT --implicit-check-not=.stub
// DIRECT: <caller>:
// DIRECT-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE

// Asked to move the code, the rewrite leaves a thunk where the relocation points.
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-placement inline --output %t.inline
// RUN: %disassemble %t.inline | %FileCheck %s --check-prefix=DIRECT --implicit-check-not=.stub
// RUN: (%llvm-nm %t.inline; %llvm-readelf -r %t.inline) | %FileCheck %s --check-prefix=MOVED
// MOVED: [[#%x,CALLBACK:]] T callback.thunk
// MOVED: R_AMDGPU_RELATIVE64 [[#%x,CALLBACK]]

.include "kernel.inc"
kernel caller
  s_endpgm
end caller
.globl callback, slot
.hidden callback, slot, pointee
function callback
  s_endpgm
end callback

.data
.p2align 3
slot:
  .quad pointee
metadata
