// The VGPRs that a patch may take in code which kernels of other objects can call.

// Such a kernel has enough VGPRs for each function on its way, so v32 is there below `callback`.
// RUN: %patch 0 | grep 'ds_store_b32 v32, v0'
// Not if it can come another way.
// RUN: %refusals 1 | %check

// A return reads results and callee-saved registers, so v32 is dead.
// RUN: %patch 2 | grep 'ds_store_b32 v32, v0'
// A caller in this object may read more.
// RUN: %patch 3 | grep 'ds_store_b32 v33, v0'
// A write under another EXEC mask does not end a value's life.
// RUN: %patch 4 | grep 'ds_store_b32 v33, v0'
// But it serves the reads under that mask, unless they can reach other lanes.
// RUN: %patch 6 | grep 'ds_store_b32 v32, v0'
// RUN: %patch 7 | grep 'ds_store_b32 v33, v0'
// The first 32 may all be results.
// RUN: %refusals 5 | %check

// CHECK: {{.*}} at <site>: `ds_store_addtid_b32 v0`: its patch needs more VGPRs, which its callers in other objects would lack (R5-ds-addtid)

.include "kernel.inc"
.include "registers.inc"
kernel k, vgprs=48, sgprs=34
.if CASE == 3 || CASE == 4
  s_swap_pc_i64 s[30:31], s[0:1]
  .if CASE == 4
    s_mov_b32 exec_lo, 1
    v_mov_b32 v32, 0
    s_mov_b32 exec_lo, -1
  .endif
  read vgpr, 32, 32
.elseif CASE >= 6
  s_swap_pc_i64 s[30:31], s[0:1]
  s_mov_b32 exec_lo, 1
  v_mov_b32 v32, 0
  read vgpr, 32, 32
  .if CASE == 7
    v_readlane_b32 s2, v32, 1
  .endif
.endif
  s_endpgm
end k

.globl callback
function callback
.if CASE < 2
  read vgpr, 40, 40
  s_call_i64 s[34:35], helper
  s_set_pc_i64 s[2:3]
.else
  read vgpr, 0, 31
  .if CASE != 5
    read vgpr, 32, 47
  .endif
site: ds_store_addtid_b32 v0
  s_set_pc_i64 s[30:31]
.endif
end callback

.if CASE < 2
function helper
site: ds_store_addtid_b32 v0
  s_set_pc_i64 s[34:35]
end helper
.endif

.if CASE == 1
.globl small
function small
  s_call_i64 s[34:35], helper
  s_set_pc_i64 s[2:3]
end small
.endif
metadata
