// A tensor operation waits if more than ten others can be in flight.

// RUN: %patch 0 | %check
// RUN: ISAS="gfx1250-a0 gfx1250-a0" %patch 0 | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %patch 0 --strict-mode | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %unchanged 0

.include "kernel.inc"
.macro stores count
  .rept \count
    tensor_store_from_lds s[0:3], s[4:11]
  .endr
.endm

kernel straight, sgprs=14
  s_mov_b32 s4, 0
  stores 11
  tensor_load_to_lds s[0:3], s[4:11]
  s_wait_tensorcnt 11
  stores 1
  s_wait_tensorcnt 9
  stores 3
  s_endpgm
end straight
// CHECK-LABEL: <straight>:
// CHECK-NOT: s_wait{{.*}}
// CHECK-COUNT-11: tensor_store{{.*}}
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-NEXT: tensor_load{{.*}}
// CHECK-NEXT: s_wait_tensorcnt 0xb
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-NEXT: tensor_store{{.*}}
// CHECK-NEXT: s_wait_tensorcnt 0x9
// CHECK-NEXT: tensor_store{{.*}}
// CHECK-NEXT: tensor_store{{.*}}
// CHECK-NEXT: s_wait_tensorcnt 0xa

kernel loops, sgprs=14
1:stores 2
  s_wait_tensorcnt 2
  s_cbranch_scc0 1b
2:stores 1
  s_cbranch_scc0 2b
  s_endpgm
end loops
// CHECK-LABEL: <loops>:
// CHECK-NEXT: tensor_store{{.*}}
// CHECK-NEXT: tensor_store{{.*}}
// CHECK: s_cbranch_scc0 {{.*}}
// CHECK-NEXT: s_wait_tensorcnt 0xa

// A caller and a callee may each have left any number in flight.
kernel caller, sgprs=32
  s_call_i64 s[30:31], callee
  stores 1
  s_endpgm
end caller
function callee
  stores 1
  s_set_pc_i64 s[30:31]
end callee
// CHECK-LABEL: <caller>:
// CHECK-NEXT: s_call_i64 {{.*}}
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-LABEL: <callee>:
// CHECK-NEXT: s_wait_tensorcnt 0xa
metadata
