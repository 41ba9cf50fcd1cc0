// A walk that meets no vector instruction on its way through very many branches gives up, and pads.

// RUN: %unchanged 0
// RUN: %patch 1 | grep -c v_nop | grep -x 5

.include "kernel.inc"
kernel k, vgprs=64
  v_wmma_f32_16x16x32_f16 v[0:7], v[32:39], v[40:47], v[0:7]
  .rept 100 + 100 * CASE
  s_cbranch_scc1 1f
  s_nop 0
1:
  .endr
  s_endpgm
end k
metadata
