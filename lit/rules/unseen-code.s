// A jump into an instruction or into data runs code that no rule has seen, so it is refused even
// with nothing to patch.

// RUN: %refusals 1-3 | %check
// CHECK-COUNT-3: k at <site>: `{{.*}}`: its target is inside an instruction or in data, so what runs there is not known

.include "kernel.inc"
kernel k, vgprs=64
site:
.if CASE == 1
  // This runs the body without its prefix.
  s_cbranch_scc0 2
.elseif CASE == 2
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 16
  s_set_pc_i64 s[2:3]
.else
  s_cbranch_scc0 table
.endif
  v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, s2
  s_wait_alu depctr_va_vdst(0)
  s_endpgm
end k
.type table,@object
table:
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_endpgm
end table
metadata
