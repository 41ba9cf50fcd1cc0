// A PC-relative prefetch follows its target, and every prefetch ends inside the image.

// RUN: LINK="--section-start=.rodata=0x1000 --section-start=.text=0x2000" %listing 0 | %check
// CHECK: k.kd [[#%x,DATA:]] 40
// CHECK: [[#%x,PC:]] s_prefetch_inst_pc_rel 0x[[#%x,OFFSET:]], null, 1
// CHECK-NEXT: {{.*}} s_prefetch_data_pc_rel -0x[[#PC + 16 - DATA]], null, 0
// CHECK: [[#PC + 8 + OFFSET]] s_sleep 1

// The last segment's end, counted from the label `from`.
// RUN: reach() { \
// RUN:   set -- $(%llvm-readelf -lW %t.out | awk '$1 == "LOAD" { end = $3 "+" $6 } END { print end }') \
// RUN:     $(%llvm-nm %t.out | awk '$3 == "from" { print $1 }'); echo $(($1 - 0x$2)); }
// RUN: %quietly 1 && test $(reach) -ge $((255 * 128))
// RUN: %llvm-objcopy -O binary -j .text %t.out - | tail -c 16384 | od -An -tx4 -w4 | xargs \
// RUN:   | grep -Fx 'bf9f0000 *'
// RUN: %quietly 2 && test $(reach) -ge $((0x4000 + 32 * 128))
// RUN: %quietly 3 && test $(reach) -ge $((0x4000 + 32 * 128))

.include "layout.inc"
.if CASE == 0
kernel k
  s_prefetch_inst_pc_rel 8 + 600 * 8, null, 1
  s_prefetch_data_pc_rel 0x1000 - 0x2010, null, 0
  outgrow
  s_sleep 1
.elseif CASE == 1
kernel k, directive=".amdhsa_inst_pref_size 255"
from: outgrow
.elseif CASE == 2
kernel k
  outgrow
  s_prefetch_inst_pc_rel 0x4000, null, 31
from:
.else
kernel k
  outgrow
  s_get_pc_i64 s[2:3]
from: s_prefetch_inst s[2:3], 0x4000, null, 31
.endif
  s_endpgm
end k
metadata
