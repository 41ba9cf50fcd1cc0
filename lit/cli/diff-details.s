// --diff shows source lines and physical VGPRs, folds runs of like sites, and can have colour.

// RUN: %assemble %s -o %t.elf
// RUN: show() { hotswap-rewrite %t.elf %b0-to-a0 --diff --kernel "$@" 2> /dev/null; }

// RUN: show unrolled | %FileCheck %s --check-prefix=FOLDED
// RUN: test $(show unrolled --verbose | grep -c '^-  ds_') = 7
// RUN: show banked | %FileCheck %s --check-prefix=BANKED

// The numbers in comments are those of LLVM's disassembler.
// RUN: hotswap-rewrite %t.elf %b0-to-a0 -o %t.out
// RUN: { %disassemble %t.elf; %disassemble %t.out; } | sed 's|^\s*||; s| *//.*||' > %t.llvm
// RUN: show banked | sed -n 's|^[-+]  \(.*/\*.*\)|\1|p' > %t.ours
// RUN: test $(wc -l < %t.ours) -ge 5
// RUN: test -z "$(grep -vxFf %t.llvm %t.ours)"

// RUN: test -z "$(show banked | grep $'\e')"
// RUN: CLICOLOR_FORCE=1 show banked | tr '\033[' '<(' | %FileCheck %s --check-prefix=COLOUR
// COLOUR: <(36m@@ banked {{.*}}<(0m
// COLOUR-NEXT: <(31m- ds_load_2addr_b64 {{.*}}<(0m
// COLOUR-NEXT: <(32m+ {{.*}}<(0m

.include "kernel.inc"
.file 1 "loop.hip"
kernel unrolled
  .loc 1 12 5
  .rept 5
  ds_store_2addr_b32 v0, v2, v3 offset1:9
  .endr
  .loc 1 13 0
  .rept 2
  ds_store_2addr_b32 v0, v2, v3 offset1:9
  .endr
  s_endpgm
end unrolled
// FOLDED: @@ unrolled {{.*}} @@ two-address LDS split (R4) at {{.*}}loop.hip:12:5
// FOLDED: @@ and 4 more like it, up to 0x{{[0-9a-f]+}} @@
// FOLDED-COUNT-2: @@ unrolled {{.*}} at {{.*}}loop.hip:13{{$}}
// FOLDED-NOT: @@

kernel banked, vgprs=1024
  s_set_vgpr_msb 0x42
  ds_load_2addr_b64 v[254:257], v0 offset1:1
  v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[8:23], v[24:39], v[0:7]
  s_endpgm
end banked
// BANKED: - ds_load_2addr_b64 v[254:257] /*v[510:513]*/, v0 /*v512*/ offset1:1
// BANKED: + ds_load_b64 v[0:1] /*v[512:513]*/, v0 /*v512*/ offset:8
metadata

// A unit that covers the code, as a compiler would write one.
.section .debug_abbrev
  .byte 1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0, 0
.section .debug_info
  .long 24
  .short 4
  .long 0
  .byte 8, 1
  .long 0
  .quad unrolled
  .long 256
