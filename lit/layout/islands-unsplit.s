// The way of a far branch is full of stretches that an island must not split.

// RUN: ISAS="gfx1250-b0 gfx1250-b0" %patch 0 --entry-placement inline | grep -B1 -A3 s_branch \
// RUN:   | %check --check-prefix=CLAUSE
// CLAUSE: s_load_b32 {{.*}}
// CLAUSE-NEXT: s_branch 1
// CLAUSE-NEXT: s_branch {{.*}}
// CLAUSE-NEXT: s_clause 0x3f

// RUN: %patch 1 | grep -B1 -A3 s_branch | %check --check-prefix=NOPS
// NOPS: s_setreg_b32 {{.*}}
// NOPS-NEXT: s_branch 1
// NOPS-NEXT: s_branch {{.*}}
// NOPS-NEXT: v_nop
// NOPS-NEXT: v_nop

// Where there is only data to stand in, as in a relocatable object,
// and no SGPR pair is free, nothing can carry a jump.
// RUN: LINK=-r %refusals 2 | %check --check-prefix=REFUSED
// REFUSED: k at <site>: `s_add_pc_i64 {{.*}}`: no chain of branches can carry it: too many cross the same place, or the way is one block that cannot be split

.include "layout.inc"
kernel k
.if CASE == 0
  s_cbranch_scc0 1f
  // This constant is widened by 8 bytes.
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 4
  .rept 253
    s_clause 63
    .rept 64
      s_load_b32 s4, s[0:1], 0
    .endr
  .endr
  nops 32767 - 2 - 253 * 129
.elseif CASE == 1
  s_cbranch_scc0 1f
  grow
  nops 1
  .rept 10921
    v_nop
    v_nop
    s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s0
  .endr
.else
site: s_add_pc_i64 0x30000
.type table,@object
table: .zero 0x30000
end table
  pair = 0
  .rept 53
    s_cmp_eq_u64 s[pair:pair + 1], vcc
    pair = pair + 2
  .endr
.endif
1:s_endpgm
end k
metadata
