// Code grows where it is while the addresses behind it are free, and otherwise moves behind the
// image. Data stays either way, and 256 bytes follow the code for the fetch ahead.

// RUN: sections() { %llvm-readelf -SW $1 | sed -En 's/.*\] (\.text|\.data|\.bss) +\w+ +0*(\w+) \w+ 0*(\w+).*/\1 \2 \3/p'; }
// RUN: export LINK="--section-start=.text=0x2000 --section-start=.data=0x3000"

// RUN: %quietly 0
// RUN: sections %t.out | %check --check-prefix=STAYS
// STAYS: .text 2000 1000
// STAYS: .data 3000 4

// RUN: %quietly 1
// RUN: (sections %t.out | sort; %llvm-readelf -lW %t.out | grep LOAD | tail -1) \
// RUN:   | %check --check-prefix=MOVES
// MOVES: .bss [[#%x,BSS:]] 5000
// MOVES: .data 3000 4
// MOVES: .text [[#%x,TEXT:mul(div(BSS + 0x5fff, 0x1000), 0x1000)]] 1104
// MOVES: LOAD {{.*}} 0x[[#%.16x,TEXT]] 0x001104 0x001104 R E 0x1000

// The old code is gone from the file.
// RUN: sites() { od -An -v -tx4 -w4 $1 | awk '/d8dc0100/ { n++ } END { print n + 0 }'; }
// RUN: test "$(sites %t.elf) $(sites %t.out)" = "255 0"
// RUN: %llvm-readelf --all %t.out 2>&1 >/dev/null | cmp - /dev/null

.include "layout.inc"
kernel k
  .rept 255
    grow
  .endr
  nops 3 + CASE
  s_endpgm
end k
.data
  .long 7
.bss
  .zero 0x5000
metadata
