// A site for each kind of patch from B0 to A0.

kernel memory, sgprs=12, vgprs=16
  ds_load_2addr_b32 v[2:3], v2 offset0:1 offset1:3
  ds_store_2addr_b64 v0, v[4:5], v[6:7] offset1:9
  s_wait_dscnt 1
  ds_load_2addr_stride64_b64 v[4:7], v0 offset0:1 offset1:200
  ds_storexchg_2addr_rtn_b32 v[0:1], v0, v1, v1 offset1:3
  s_wait_dscnt 0
  ds_store_addtid_b32 v1 offset:8
  ds_load_addtid_b32 v2 offset:8
  cluster_load_b32 v3, v1, s[2:3] offset:16
  tensor_load_to_lds s[0:3], s[4:11]
  s_cmp_eq_u32 s4, 0
  s_barrier_signal_isfirst -3
  s_endpgm
end memory

kernel arithmetic, vgprs=16
  v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[2:3]
  v_dual_add_f64 v[0:1], v[4:5], -v[8:9] :: v_dual_sub_f32 v4, v15, v2
  v_cvt_f32_fp8_e64 v1, v2 byte_sel:1 clamp
  v_cvt_sr_fp8_f32 v1, v2, v3 byte_sel:2 clamp
  v_cvt_scale_pk8_bf16_fp8 v[0:3], v[4:5], v8 scale_sel:10
  v_cvt_scale_pk8_bf16_fp4 v[0:3], v4, v8 scale_sel:5
  s_endpgm
end arithmetic

kernel products, vgprs=64
  v_wmma_f32_16x16x128_fp8_bf8 v[0:7], v[16:31], v[32:47], v[0:7]
  v_add_f32 v8, v0, v1
  v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v40, v41
  global_store_b32 v48, v15, s[0:1]
  v_wmma_f16_16x16x128_fp8_bf8 v[8:11], v[16:31], v[32:47], v[4:7]
  s_endpgm
end products

kernel banked, vgprs=528
  ds_load_2addr_b64 v[254:257], v0 offset1:1
  s_set_vgpr_msb 0x0024
  ds_store_2addr_b32 v0, v1, v2 offset1:1
  ds_store_addtid_b32 v1
  s_endpgm
end banked
