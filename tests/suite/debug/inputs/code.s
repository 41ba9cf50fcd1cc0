// Code for hand-written debug data. Each `grow` doubles in size at least.
.include "kernel.inc"

.macro grow count
  .rept \count
    ds_load_2addr_b32 v[2:3], v0 offset1:1
  .endr
.endm

// It ends where the next kernel starts, and padding will come between them.
kernel first
.Lfirst:
  v_mov_b32 v0, 0
.La:
  grow 15
.Lb:
  v_mov_b32 v1, 0
.Lc:
  grow 14
  v_nop
  v_nop
.Ld:
  v_mov_b32 v1, 0
  s_endpgm
.Lfirst_end:
end first

kernel second
.Lsecond:
  v_mov_b32 v0, 0
.Le:
  grow 127
.Lf:
  v_mov_b32 v1, 0
.Lg:
  grow 29
  // These grow more, so that the row's advance needs a second byte.
  ds_store_addtid_b32 v0
  ds_store_addtid_b32 v0
.Lh:
  s_endpgm
.Lsecond_end:
end second

function helper
.Lhelper:
  grow 1
.Li:
  s_set_pc_i64 s[30:31]
.Lhelper_end:
end helper
metadata
