// A pointer may lead to another object, so what one call returns may reach the next unnamed.

// The allocation grows past the arguments: for a site between the calls, in a function that is
// called between them, in the caller of the function that makes them, and before a tail call.
// RUN: %patch 0 | %check
// RUN: %patch 1 | %check
// RUN: %patch 2 | %check
// RUN: %patch 3 | %check
// The callee may have left work in flight for any register.
// CHECK: s_wait_loadcnt_dscnt 0x0
// CHECK: ds_store_b32 v32, v0

// An argument that is written before the next call is dead.
// RUN: %patch 4 | grep 'ds_store_b32 v7, v0'

// A copy of a whole register, and a spill. The stack pointer in s32 is an argument too.
// RUN: %patch 5 | %check --check-prefix=WHOLE
// WHOLE: s_mov_b32 s33, exec_lo
// WHOLE: v_perm_b32 v32, v5, v5, 0x3010200
// RUN: %patch 6 | grep 'v_writelane_b32 v32, s12, 0'
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %patch 6 --strict-mode | grep 'v_writelane_b32 v32, s12, 0'

// A function that is only called through pointers may overwrite what the convention lets it.
// RUN: %patch 7 | grep 'ds_store_b32 v16, v0'

.include "kernel.inc"
.include "registers.inc"
.macro call_pointer
  s_swap_pc_i64 s[30:31], s[0:1]
.endm
.macro call_helper
  s_call_i64 s[2:3], helper
.endm

kernel k, vgprs=32, sgprs=108
.if CASE == 1
  call_pointer
  call_helper
  call_pointer
.elseif CASE == 2
  call_helper
  ds_store_addtid_b32 v0
  call_helper
.elseif CASE == 3
  call_helper
.else
  call_pointer
  .if CASE == 0
    ds_store_addtid_b32 v0
  .elseif CASE == 4
    ds_store_addtid_b32 v0
    v_mov_b32 v7, 0
  .elseif CASE == 5
    v_cvt_scale_pk8_f16_fp4 v[0:3], v5, v5 scale_sel:4
  .elseif CASE == 6
    tensor_load_to_lds s[0:3], s[4:11]
    read_all_sgprs
  .endif
  call_pointer
.endif
  s_endpgm
end k

function helper
.if CASE == 1
  ds_store_addtid_b32 v0
  s_set_pc_i64 s[2:3]
.elseif CASE == 2
  call_pointer
  s_set_pc_i64 s[2:3]
.elseif CASE == 3
  ds_store_addtid_b32 v0
  s_set_pc_i64 s[0:1]
.elseif CASE == 7
  .globl helper
  ds_store_addtid_b32 v0
  s_set_pc_i64 s[30:31]
.else
  s_endpgm
.endif
end helper
metadata
