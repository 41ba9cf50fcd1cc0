// A jump whose target has an offset that no trace of the program counter accounts for would land
// short once the code has grown.

// RUN: %refusals 1-6 | %check
// CHECK-COUNT-6: {{k|callee}} at <site>: `s_set_pc_i64 s[4:5]`: its target is an address plus an offset that is not known, so the code cannot move

.include "layout.inc"
kernel k
.if CASE < 3
  // A jump table, with its bounds check between base and offset.
  s_get_pc_i64 s[4:5]
0:s_add_nc_u64 s[4:5], s[4:5], cases - 0b
  s_cbranch_scc0 done
.if CASE == 1
  s_add_nc_u64 s[4:5], s[4:5], s[2:3]
.else
  s_add_nc_u64 s[4:5], s[4:5], 8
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
  // This addition looks like the stride of a prefetch loop.
  s_get_pc_i64 s[4:5]
0:s_prefetch_inst s[4:5], 0, null, 3
  s_cbranch_scc0 1f
  s_nop 1
1:s_add_nc_u64 s[4:5], s[4:5], done - 0b
  s_cbranch_execz done

.else
  // The callee skips an instruction of its caller.
  s_call_i64 s[4:5], callee
  grow
  s_endpgm
function callee
  s_add_nc_u64 s[4:5], s[4:5], 8
.endif
site: s_set_pc_i64 s[4:5]
cases: grow
done: s_endpgm
metadata
