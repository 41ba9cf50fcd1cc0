// The address just behind the code. In compiled code it is an offset from data, and stays; in
// hand-written code it is the end of the code, and follows that.

// RUN: export LINK="-Ttext=0x10000 -Tdata=0x20000"
// RUN: %quietly 0
// RUN: %llvm-readelf -r %t.out | grep 'RELATIVE64 *1000c$'
// RUN: %quietly 1
// RUN: %llvm-readelf -r %t.out | grep 'RELATIVE64 *10018$'

.include "layout.inc"
.if CASE == 0
kernel k, keys=".vgpr_spill_count: 0"
.else
kernel k
.endif
  grow
  s_endpgm
.Lend:
end k
.data
.if CASE == 0
table: .quad table - 0x10000 + 12
.else
  .quad .Lend
.endif
metadata
