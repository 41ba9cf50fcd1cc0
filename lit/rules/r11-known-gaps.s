// Two instructions are copied with a notice. Their relatives, and s_sethalt, get none.

// RUN: %unchanged 0
// RUN: cat <(%llvm-nm %t.elf) %t.log | %FileCheck %s --implicit-check-not=copied
// CHECK: [[#%x,K:]] T k{{$}}
// CHECK: k at 0x[[#K]]: `s_monitor_sleep 0x8000`: copied, but a sleep with no time limit
// CHECK: k at 0x[[#K + 4]]: `s_get_barrier_state s2, -1`: copied, but A0 leaves a count out

// RUN: %unchanged 0 --report %t.json
// RUN: %FileCheck %s --check-prefix=REPORT < %t.json
// REPORT: "notices"
// REPORT: s_monitor_sleep
// REPORT: s_get_barrier_state

.include "kernel.inc"
kernel k
  s_monitor_sleep 0x8000
  s_get_barrier_state s2, -1
  s_monitor_sleep 1
  s_sleep 0x8000
  s_sleep_var s0
  s_sethalt 1
  s_endpgm
end k
metadata
