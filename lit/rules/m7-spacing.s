// Each kernel is one case, and the test counts the v_nop in it.

// RUN: %patch 0 \
// RUN:   | awk '/^<.*>:$/ { name = $1; nops[name] = 0 } /v_nop/ { nops[name]++ } END { for (name in nops) print name, nops[name] }' \
// RUN:   | %check

.include "kernel.inc"
.macro case name
  .ifdef .Lis_open
    s_endpgm
  .endif
  .set .Lis_open, 1
  kernel \name, vgprs=512
.endm
.macro iu8
  v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[24:31]
.endm

// The slots that each producer needs before a vector instruction, and before a matrix instruction
// that reads its result as A.
.macro producer name, instruction:vararg
  case \name\()_valu
  \instruction
  v_mov_b32 v60, v0
  case \name\()_matrix
  \instruction
  v_wmma_f32_16x16x4_f32 v[64:71], v[0:1], v[60:61], 0
.endm
producer f32, v_wmma_f32_16x16x4_f32 v[0:7], v[8:9], v[10:11], 0
// CHECK-DAG: <f32_valu>: 0
// CHECK-DAG: <f32_matrix>: 1
producer f16, v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0
// CHECK-DAG: <f16_valu>: 4
// CHECK-DAG: <f16_matrix>: 5
producer k64, v_wmma_f32_16x16x64_fp8_bf8 v[0:7], v[8:15], v[16:23], 0
// CHECK-DAG: <k64_valu>: 4
// CHECK-DAG: <k64_matrix>: 5
producer fp4, v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0
// The second half is a slot for the first.
// CHECK-DAG: <fp4_valu>: 3
// CHECK-DAG: <fp4_matrix>: 4
producer k128, v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[8:23], v[24:39], 0
// CHECK-DAG: <k128_valu>: 8
// CHECK-DAG: <k128_matrix>: 9
producer iu8, iu8
// CHECK-DAG: <iu8_valu>: 8
// CHECK-DAG: <iu8_matrix>: 9
producer sparse, v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32
// CHECK-DAG: <sparse_valu>: 2
// CHECK-DAG: <sparse_matrix>: 3
producer sparse_iu8, v_swmmac_i32_16x16x128_iu8 v[0:7], v[8:15], v[16:31], v[32:33]
// CHECK-DAG: <sparse_iu8_valu>: 8
// CHECK-DAG: <sparse_iu8_matrix>: 5

// What is a hazard.
.macro consumer name, instruction:vararg
  case \name
  iu8
  \instruction
.endm
consumer writes_d, v_mov_b32 v7, 0
consumer writes_a, v_mov_b32 v8, 0
consumer writes_c, v_mov_b32 v31, 0
consumer second_of_dual, v_dual_mov_b32 v60, v62 :: v_dual_mov_b32 v61, v1
consumer reads_a, v_mov_b32 v60, v8
consumer accumulates, v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]
consumer calls, s_swap_pc_i64 s[30:31], s[0:1]
// CHECK-DAG: <writes_d>: 8
// CHECK-DAG: <writes_a>: 8
// CHECK-DAG: <writes_c>: 8
// CHECK-DAG: <second_of_dual>: 8
// CHECK-DAG: <reads_a>: 0
// CHECK-DAG: <accumulates>: 0
// CHECK-DAG: <calls>: 9

case writes_scale
  v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:19], v[24:35], 0, v40, v41 matrix_a_fmt:MATRIX_FMT_FP6 matrix_b_fmt:MATRIX_FMT_BF6
  v_mov_b32 v41, 0
// CHECK-DAG: <writes_scale>: 4

case other_bank
  iu8
  s_set_vgpr_msb 0x41
  v_mov_b32 v0, v1
// CHECK-DAG: <other_bank>: 0

// Only vector instructions are slots.
case slots
  iu8
  s_nop 7
  ds_store_b32 v60, v61
  v_mov_b32 v60, 0
  v_mov_b32 v61, 0
  v_mov_b32 v0, 0
// CHECK-DAG: <slots>: 6

// The worse path counts, here the one that goes round the loop.
case loop
1:v_mov_b32 v60, 0
  v_mov_b32 v8, 0
  iu8
  s_cbranch_scc0 1b
  .rept 5
    v_mov_b32 v60, 0
  .endr
  v_mov_b32 v0, 0
// CHECK-DAG: <loop>: 7

// The hazard is in the code of another patch.
case patched_consumer
  iu8
  ds_load_addtid_b32 v8
// CHECK-DAG: <patched_consumer>: 8
  s_endpgm
metadata
