// Growth reaches kernels that call through pointers, but callers in other objects cannot grow. They
// own v0 to v31, and may expect results in v0 to v15 that the function never names.

// RUN: counts() { %llvm-readelf --notes %t.out | awk '/\.vgpr_count/ { print $2 }' | xargs; }
// RUN: %quietly 1 && test "$(counts)" = 17
// RUN: %quietly 2 && test "$(counts)" = "17 17"
// RUN: %patch 3 | grep 'ds_store_b32 v16, v0'
// RUN: %refusals 4-5 | %check
// RUN: LINK=-r %refusals 4 | %check
// CHECK: callee at <site>: `ds_store_addtid_b32 v0`: its patch needs more VGPRs, which its callers in other objects would lack (R5-ds-addtid)

.include "kernel.inc"
.include "registers.inc"
.if CASE == 1 || CASE == 4
// The host can look the function up, and pass it as an argument.
.globl callee
.else
.pushsection .data
  .quad callee
.popsection
.endif

.if CASE < 3
kernel k, vgprs=16
  s_swap_pc_i64 s[4:5], s[0:1]
  s_endpgm
end k
.endif

.if CASE == 2
// The pair that holds a return address in k holds the target of a tail call here.
kernel tail, vgprs=16, sgprs=34
  s_call_i64 s[30:31], forward
  s_endpgm
end tail
function forward
  s_mov_b64 s[4:5], s[0:1]
  s_set_pc_i64 s[4:5]
end forward
.endif

function callee
site: ds_store_addtid_b32 v0
.if CASE == 4
  read vgpr, 0, 31
.elseif CASE == 5
  // Its own callee may read any argument.
  s_set_pc_i64 s[2:3]
.endif
  s_set_pc_i64 s[30:31]
end callee
metadata
