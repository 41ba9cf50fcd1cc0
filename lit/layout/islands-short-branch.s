// Branches at their limits span a patch. Each still arrives, and code that runs into an island
// passes it.

// RUN: %quietly 0
// RUN: %walk forward straight backward call fits | %check

.include "layout.inc"
kernel k
forward: s_cbranch_vccz 1f
straight: grow
  nops 32767 - 3
  s_endpgm
1:s_sleep 1
  s_endpgm
// CHECK: forward: markers [1], 0 nops, 2 jumps
// CHECK: straight: markers [], 32764 nops, 1 jumps

2:s_sleep 2
  s_endpgm
  grow
  nops 32768 - 5
backward: s_cbranch_execz 2b
// CHECK: backward: markers [2], 0 nops, 2 jumps

call: s_call_i64 s[30:31], 3f
  grow
  nops 32767 - 3
  s_endpgm
3:s_sleep 3
  s_endpgm
// CHECK: call: markers [3], 0 nops, 2 jumps

  // This one reaches its limit only with the patch, and needs no island.
fits: s_cbranch_scc1 4f
  grow
  nops 32767 - 5
4:s_sleep 4
  s_endpgm
// CHECK: fits: markers [4], 0 nops, 1 jumps
end k
metadata
