// A sleep with no time limit gets one. What has no patch is refused if it can run, and otherwise
// copied with a notice.

// RUN: %patch 0 --report %t.json | %check
// RUN: %FileCheck %s --check-prefix=NOTICE --implicit-check-not=copied < %t.log
// RUN: %FileCheck %s --check-prefix=NOTICE < %t.json
// RUN: %refusals 1-4 | %check --check-prefix=REFUSED
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %unchanged 1-4 --strict-mode

// For B0, an unknown word only keeps patches out of its function.
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %refusals 5 --strict-mode | %check --check-prefix=STRICT

.include "kernel.inc"
kernel k
.if CASE == 0
  s_monitor_sleep 0x8000
  s_monitor_sleep 1
  s_sleep 0x8000
  s_sleep_var s0
  s_sethalt 1
  s_endpgm
  s_get_barrier_state s2, -1
  .long 0xffffffff
// CHECK: <k>:
// CHECK-NEXT: s_monitor_sleep 0x7f
// CHECK-NEXT: s_monitor_sleep 1
// CHECK-NEXT: s_sleep 0x8000
// CHECK-NEXT: s_sleep_var s0
// CHECK-NEXT: s_sethalt 1
// NOTICE: `s_get_barrier_state s2, -1`: copied, since no path reaches it
// NOTICE: `.long 0xffffffff`: copied, but it is no known instruction

.elseif CASE == 1
site: s_get_barrier_state s2, -1
// REFUSED: k at <site>: `s_get_barrier_state s2, -1`: A0 leaves a count out of the result for some barriers (R11-known-gaps)

.elseif CASE == 2
  s_cbranch_scc0 site
  s_endpgm
site: s_get_barrier_state s2, m0
// REFUSED: k at <site>: `s_get_barrier_state s2, m0`: {{.*}} (R11-known-gaps)

.elseif CASE == 3
site: .long 0xffffffff
// REFUSED: k at <site>: `.long 0xffffffff`: this is no known instruction, so no rule can make it fit for A0

.elseif CASE == 4
  s_call_i64 s[30:31], callee
  s_endpgm
function callee
site: .long 0xffffffff
// REFUSED: callee at <site>: `.long 0xffffffff`: this is no known instruction, {{.*}}

.else
  v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
site: .long 0xffffffff
// STRICT: k at <site>: `.long 0xffffffff`: this is no known instruction, and its function must be laid out again
.endif
  s_endpgm
metadata
