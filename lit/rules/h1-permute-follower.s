// A v_nop stands directly behind each v_perm_pk16, for an A0 target and in strict mode.

// RUN: %patch 0 | %check
// RUN: ISAS="gfx1250-a0 gfx1250-a0" %patch 0 | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %patch 0 --strict-mode | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %unchanged 0
// RUN: %patch 1 --entry-trampolines --entry-placement inline | %check --check-prefix=PATCHED
// RUN: %patch 2 | grep -B1 s_branch | %check --check-prefix=ISLAND
// RUN: %patch 3 | grep -B1 s_branch | %check --check-prefix=ISLAND

.include "kernel.inc"
.include "registers.inc"
.macro permute
  v_perm_pk16_b4_u4 v[8:9], v6, v7, v[4:5]
.endm

.if CASE == 0
kernel k, vgprs=16
  permute
  v_perm_pk16_b6_u4 v[8:10], v6, v[2:3], v[4:5]
  v_nop
  v_perm_pk16_b8_u4 v[8:11], v[6:7], v[2:3], v[4:5]
  s_nop 0
  v_nop
  s_clause 1
  permute
  v_mov_b32 v0, 0
  s_endpgm
end k
// CHECK: <k>:
// CHECK-NEXT: v_perm_pk16_b4_u4 {{.*}}
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_perm_pk16_b6_u4 {{.*}}
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_perm_pk16_b8_u4 {{.*}}
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: v_perm_pk16_b4_u4 {{.*}}
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mov_b32_e32 v0, 0

.elseif CASE == 1
// The follower's patch opens with a scalar instruction.
kernel follower, vgprs=32
  permute
  v_cvt_pk_fp8_f32 v12.l, v13, v14 clamp
  s_endpgm
end follower
// PATCHED-LABEL: <follower>:
// PATCHED: v_perm_pk16_b4_u4 {{.*}}
// PATCHED-NEXT: v_nop
// PATCHED-NEXT: s_getreg_b32 {{.*}}

// The permute's own patch ends with a bank switch.
kernel itself, vgprs=272, sgprs=108
  s_set_vgpr_msb 0x40
  v_perm_pk16_b4_u4 v[8:9], v6, v7, src_flat_scratch_base_lo
  v_nop
  read_all_sgprs
  s_endpgm
end itself
// PATCHED-LABEL: <itself>:
// PATCHED: v_perm_pk16_b4_u4 {{.*}}
// PATCHED-NEXT: v_nop
// PATCHED-NEXT: s_wait_xcnt 0x0

// The v_nop is another kernel's, which gets a prologue.
kernel falls, vgprs=16
  .fill 62, 4, 0x7e000000
  permute
end falls
kernel next, vgprs=16
  v_nop
  s_endpgm
end next
// PATCHED-LABEL: <falls>:
// PATCHED: v_perm_pk16_b4_u4 {{.*}}
// PATCHED-NEXT: v_nop

.else
// In one of the two cases at least, the search for an island's place first meets a follower.
kernel k, vgprs=16
  s_cbranch_scc0 1f
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  .fill CASE - 1, 4, 0xbf800000
  .rept 10921
    permute
    v_nop
  .endr
1:s_endpgm
end k
// ISLAND: v_nop
// ISLAND-NEXT: s_branch 1
.endif
metadata
