// Weak descriptors and symbols with no size are kernels like any other, and the symbol table has
// no say in the code.

// RUN: %listing 0 --entry-trampolines > %t.listing
// RUN: (cat %t.listing; %llvm-objcopy -O binary -j .rodata %t.out - | od -An -td8 -w64) | %check
// CHECK: helper [[#%x,HELPER:]] 0
// CHECK: unsized [[#%x,UNSIZED:]] 0
// CHECK: unsized.kd [[#%x,UNSIZED_KD:]] 40
// CHECK: weak [[#%x,WEAK:]] [[#%x,16 + mul(600, 16) + 4]]
// CHECK: weak.kd [[#%x,WEAK_KD:]] 40
// CHECK: [[#WEAK]] global_prefetch_b8 {{.*}}
// CHECK: [[#WEAK + 0x2600]] global_prefetch_b8 {{.*}}
// CHECK-NEXT: [[#UNSIZED + 12]] v_nop
// CHECK-NEXT: {{.*}} s_call_i64 s[30:31], [[#%u,div(HELPER - UNSIZED - 20, 4)]]
// CHECK: [[#HELPER]] s_sleep 1
// CHECK: 0 0 [[#%d,WEAK - WEAK_KD]] {{.*}}
// CHECK-NEXT: 0 0 [[#%d,UNSIZED - UNSIZED_KD]] {{.*}}
// RUN: %llvm-nm -D %t.out | grep 'V weak.kd'

// RUN: %llvm-strip %t.elf -o %t.stripped
// RUN: hotswap-rewrite %t.stripped %b0-to-a0 --entry-trampolines --output %t.stripped.out
// RUN: loaded() { %llvm-objdump -s -j .note -j .rodata -j .text $1 | tail -n +3; }
// RUN: diff <(loaded %t.out) <(loaded %t.stripped.out)

.include "layout.inc"
.weak weak
.protected weak
.pushsection .rodata, "a"
.p2align 6
.amdhsa_kernel weak
  .amdhsa_next_free_vgpr 8
  .amdhsa_next_free_sgpr 8
.end_amdhsa_kernel
.popsection
function weak, 8
  outgrow
  s_endpgm
end weak

kernel unsized, sgprs=34
  s_call_i64 s[30:31], helper
  grow
  s_endpgm
function helper
  s_sleep 1
  ds_store_addtid_b32 v0
  s_set_pc_i64 s[30:31]
metadata
