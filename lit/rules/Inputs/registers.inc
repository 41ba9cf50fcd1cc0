// Reads registers, so that they are named and, up to here, live.

.macro read_sgpr n
  s_cmp_eq_u32 s\n, 0
.endm
.macro read_vgpr n
  v_cmp_eq_u32 vcc_lo, 0, v\n
.endm

// `kind` is sgpr or vgpr.
.macro read kind, first, last
  .set .Lnumber, \first
  .rept \last - \first + 1
    read_\kind [.Lnumber]
    .set .Lnumber, .Lnumber + 1
  .endr
.endm

.macro read_all_sgprs
  read sgpr, 0, 105
  s_cmp_eq_u64 vcc, 0
.endm
