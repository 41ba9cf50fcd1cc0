// For B0 in strict mode, the mask is cleared only outside a cluster, and no rule for A0 runs.

// RUN: export ISAS="gfx1250-b0 gfx1250-b0"
// RUN: %unchanged 0
// RUN: %patch 0 --strict-mode | %check
// RUN: %refusals 1 --strict-mode | %check --check-prefix=REFUSED

.include "kernel.inc"
.include "registers.inc"
.macro load
  tensor_load_to_lds s[0:3], s[4:11]
.endm

.if CASE == 0
kernel asks, sgprs=14
  load
  s_endpgm
end asks
// CHECK-LABEL: <asks>:
// CHECK-NEXT: s_getreg_b32 s12, hwreg(HW_REG_IB_STS2, 6, 4)
// CHECK-NEXT: s_cmp_eq_u32 s12, 0
// CHECK-NEXT: s_mov_b32 s12, s4
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: s_cselect_b32 s4, s4, s12
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_endpgm

kernel keeps_scc, sgprs=14, keys=".cluster_dims: [2, 1, 1]"
  load
  s_cselect_b32 s0, s4, 0
  s_endpgm
end keeps_scc
// CHECK-LABEL: <keeps_scc>:
// CHECK-NEXT: s_cselect_b32 s13, 1, 0
// CHECK-NEXT: s_getreg_b32 s12, hwreg(HW_REG_IB_STS2, 6, 4)
// CHECK: s_cselect_b32 s4, s4, s12
// CHECK-NEXT: s_cmp_lg_u32 s13, 0
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_mov_b32 s4, s12
// CHECK-NEXT: s_cselect_b32 s0, s4, 0

// The metadata rules clusters out. Only the clause around the load goes.
.irp size, 0, 1
kernel alone\size, sgprs=14, keys=".cluster_dims: [\size, \size, \size]"
  s_clause 1
  cluster_load_b32 v1, v0, s[0:1]
  cluster_load_b32 v2, v0, s[0:1]
  s_clause 0
  load
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_endpgm
end alone\size
.endr
// CHECK-LABEL: <alone0>:
// CHECK-NEXT: s_clause 0x1
// CHECK-NEXT: cluster_load_b32 v1, v0, s[0:1]
// CHECK-NEXT: cluster_load_b32 v2, v0, s[0:1]
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: ds_load_2addr_b32 v[2:3], v0 offset1:1
// CHECK-LABEL: <alone1>:
// CHECK: s_nop 0
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4

// The wait for a late SCC is left out only if the program has waited for it.
.macro late name, producer, wait
kernel \name, sgprs=14
  \producer
  \wait
  load
  s_endpgm
end \name
.endm
late signal, "s_barrier_signal_isfirst -1", "s_barrier_wait -3"
late leave, s_barrier_leave, "s_wait_kmcnt 1"
late named, "s_barrier_signal_isfirst 1", "s_barrier_wait 1"
late same_barrier, "s_barrier_signal_isfirst -1", "s_barrier_wait -1"
late counter, s_barrier_leave, "s_wait_kmcnt 0"
// CHECK: s_barrier_wait 0xfffd
// CHECK-NEXT: s_wait_kmcnt 0x0
// CHECK: s_wait_kmcnt 0x1
// CHECK-NEXT: s_wait_kmcnt 0x0
// CHECK: s_barrier_wait 1
// CHECK-NEXT: s_wait_kmcnt 0x0
// CHECK: s_barrier_wait 0xffff
// CHECK-NEXT: s_getreg_b32 {{.*}}
// CHECK: s_wait_kmcnt 0x0
// CHECK-NEXT: s_getreg_b32 {{.*}}

// A load that has its patch may still need a wait for those in flight.
kernel patched, sgprs=14
1:s_getreg_b32 s12, hwreg(HW_REG_IB_STS2, 6, 4)
  s_cmp_eq_u32 s12, 0
  s_mov_b32 s12, s4
  s_pack_hh_b32_b16 s4, 0, s4
  s_cselect_b32 s4, s4, s12
  load
  s_cbranch_scc0 1b
  s_endpgm
end patched
// CHECK-LABEL: <patched>:
// CHECK: s_cselect_b32 s4, s4, s12
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]

// A branch skips this copy of the patch.
kernel skipped, sgprs=14
  s_cbranch_scc0 1f
  s_getreg_b32 s12, hwreg(HW_REG_IB_STS2, 6, 4)
  s_cmp_eq_u32 s12, 0
  s_mov_b32 s12, s4
  s_pack_hh_b32_b16 s4, 0, s4
  s_cselect_b32 s4, s4, s12
1:load
  s_endpgm
end skipped
// CHECK-LABEL: <skipped>:
// CHECK-NEXT: s_cbranch_scc0 5
// CHECK: s_cselect_b32 s4, s4, s12
// CHECK-NEXT: s_getreg_b32 s13, hwreg(HW_REG_IB_STS2, 6, 4)

.else
kernel k, sgprs=108
site: tensor_load_to_lds s[0:3], ttmp[4:11]
// REFUSED: k at <site>: `tensor_load_to_lds s[0:3], ttmp[4:11]`: its descriptor group 1 is not in s0 to s105, {{.*}} (R7-strict-tensor-mask)
  s_endpgm
end k
.endif
metadata
