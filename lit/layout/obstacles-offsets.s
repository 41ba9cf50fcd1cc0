// A jump whose target has an offset that is not known can land on any instruction, which no thunk
// can serve. A constant target is no address in a file that may be loaded anywhere.

// RUN: LINK=-Ttext=0x2000 %refusals 1-9 | %check
// CHECK-COUNT-9: {{k|callee}} at <site>: `s_set_pc_i64 s[4:5]`: its target is a constant, or an address plus an offset that is not known, so the code cannot move

.include "layout.inc"
kernel k
.if CASE < 3
  // A jump table, with its bounds check between base and offset.
  s_get_pc_i64 s[4:5]
0:s_add_nc_u64 s[4:5], s[4:5], cases - 0b
  s_cbranch_scc0 done
  s_add_nc_u64 s[4:5], s[4:5], s[2:3]
.if CASE == 2
  // However far the jump is from the addition.
1:nops 500
  s_cbranch_vccz 1b
.endif

.elseif CASE == 3
  // A table in data holds distances from itself.
  s_get_pc_i64 s[4:5]
  s_add_nc_u64 s[4:5], s[4:5], table@rel64+4
  s_load_b64 s[2:3], s[4:5], 0
  s_wait_kmcnt 0
  s_cbranch_scc0 done
  s_add_nc_u64 s[4:5], s[4:5], s[2:3]
.pushsection .rodata
table: .quad done - table
.popsection

.elseif CASE == 4
  // From data back into code.
  s_get_pc_i64 s[4:5]
  s_add_nc_u64 s[4:5], s[4:5], k.kd@rel64+4
  s_add_nc_u64 s[4:5], s[4:5], 0x1064

.elseif CASE == 5
  // A loop advances the address.
  s_get_pc_i64 s[4:5]
0:s_add_nc_u64 s[4:5], s[4:5], 4
  s_cbranch_scc0 0b

.elseif CASE == 6
  // The offset is added in vector registers, and the sum is spilled.
  s_get_pc_i64 s[4:5]
0:s_add_nc_u64 s[4:5], s[4:5], cases - 0b
  v_mad_nc_u64_u32 v[4:5], v0, 8, s[4:5]
  v_dual_mov_b32 v6, v4 :: v_dual_mov_b32 v7, v5
  v_readfirstlane_b32 s6, v6
  v_writelane_b32 v1, s6, 3
  s_cbranch_scc0 1f
  v_readlane_b32 s4, v1, 3
1:

.elseif CASE == 7
  // The base is a pointer from memory.
  s_load_b64 s[4:5], s[0:1], 0
  s_wait_kmcnt 0
  s_lshl3_add_u32 s4, s2, s4

.elseif CASE == 8
  s_mov_b64 s[4:5], 0x2000

.else
  // The callee skips an instruction of its caller.
  s_swap_pc_i64 s[4:5], s[0:1]
  grow
  s_endpgm
.globl callee
function callee
  s_add_nc_u64 s[4:5], s[4:5], 8
.endif
site: s_set_pc_i64 s[4:5]
cases: grow
done: s_endpgm
metadata
