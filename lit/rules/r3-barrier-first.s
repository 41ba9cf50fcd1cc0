// The plain signal sets no SCC, so it stands in only where nothing reads that.

// RUN: %patch 0 | %check
// RUN: %refusals 1-2 | %check --check-prefix=REFUSED

.include "kernel.inc"
kernel k
.if CASE == 0
  s_barrier_signal_isfirst -3
  s_barrier_signal_isfirst -1
  s_barrier_signal_isfirst 1
  s_cmp_eq_u32 s0, 0
  s_cselect_b32 s2, 1, 0
// CHECK: <k>:
// CHECK-NEXT: s_barrier_signal -3
// CHECK-NEXT: s_barrier_signal -1
// CHECK-NEXT: s_barrier_signal 1
// CHECK-NEXT: s_cmp_eq_u32 s0, 0

  s_barrier_signal_isfirst -1
  s_barrier_wait -1
  s_cbranch_scc0 1f
1:s_barrier_signal_isfirst m0
// CHECK: s_barrier_signal_isfirst -1
// CHECK: s_barrier_signal_isfirst m0

.elseif CASE == 1
  // One of two paths reads it.
site: s_barrier_signal_isfirst -3
  s_cbranch_execz 1f
  s_cmp_eq_u32 s0, 0
1:s_cselect_b32 s2, 1, 0
// REFUSED: k at <site>: `s_barrier_signal_isfirst -3`: its SCC result may be read, {{.*}} (R3-barrier-first)

.else
  // So may a callee.
site: s_barrier_signal_isfirst -3
  s_swap_pc_i64 s[30:31], s[0:1]
// REFUSED: k at <site>: `s_barrier_signal_isfirst -3`: its SCC result may be read, {{.*}} (R3-barrier-first)
.endif
  s_endpgm
end k
metadata
