// A proof about a path allows for the jumps whose target is not known.

// RUN: %unchanged 0
// RUN: %patch 1 | %check
// CHECK: s_mov_b32 s4, 0x30000
// CHECK: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]

// With an offset the jump can land anywhere, so the patch is needed, and the code cannot move.
// RUN: %refusals 2 | %check --check-prefix=OFFSET
// OFFSET: k at <site>: `s_set_pc_i64 s[12:13]`: its target is a constant, or an address plus an offset that is not known, so the code cannot move

// A bank switch directly behind any write of MODE may be lost.
// RUN: %refusals 3 | %check --check-prefix=BANKS
// BANKS: k at <site>: `ds_store_addtid_b32 v0`: its patch must switch VGPR banks, and the paths to it do not show one bank mode (R5-ds-addtid)

.include "kernel.inc"
kernel k, sgprs=16, vgprs=512
.if CASE == 3
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s0
  s_set_vgpr_msb 0
site: ds_store_addtid_b32 v0
.else
  s_load_b64 s[12:13], s[0:1], 0
  s_wait_kmcnt 0
.if CASE == 2
  s_get_pc_i64 s[14:15]
  s_add_nc_u64 s[12:13], s[14:15], s[12:13]
.endif
  s_cbranch_scc0 1f
site: s_set_pc_i64 s[12:13]
1:s_mov_b32 s4, 0x30000
.Lbypass: tensor_load_to_lds s[0:3], s[4:11]
.endif
  s_endpgm
end k
.if CASE == 1
.data
  .quad .Lbypass
.endif
metadata
