// Offsets from data that fall into the code, and that keep nothing from being rewritten.

// RUN: %quietly 0-2
// RUN: %llvm-readelf --notes %t.out | grep 'vgpr_count: *257'

.include "layout.inc"
.include "../../rules/Inputs/registers.inc"
kernel k, sgprs=34, workgroup=1024
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], inside@rel64+4
.if CASE == 0
  // The first round of a loop loads with no index.
0:s_cbranch_scc0 1f
  s_load_b32 s4, s[2:3], 0
1:s_add_nc_u64 s[2:3], s[2:3], 4
  s_cbranch_vccz 0b
.elseif CASE == 1
  // An element's address goes to a function, which returns a pointer in the same registers.
  v_mad_nc_u64_u32 v[0:1], v0, 16, s[2:3]
  s_swap_pc_i64 s[30:31], s[0:1]
  v_readfirstlane_b32 s2, v0
  v_readfirstlane_b32 s3, v1
  s_swap_pc_i64 s[30:31], s[2:3]
.else
  // A call through a pointer does not lead into another kernel, whose VGPRs this one could not have.
  v_mov_b32 v0, s2
  s_swap_pc_i64 s[30:31], s[0:1]
.endif
  s_endpgm
end k

kernel large, vgprs=256
  s_nop 1
inside: ds_store_addtid_b32 v0
  read vgpr, 0, 255
  s_endpgm
end large
metadata
