// Jumps over 400 KiB need three islands or more, and no register: all SGPRs are live here.

// RUN: %quietly 0
// RUN: %walk forward backward straight | %check
// CHECK: forward: markers [2], 0 nops, {{[4-6]}} jumps
// CHECK: backward: markers [1], 0 nops, {{[4-6]}} jumps
// CHECK: straight: markers [2], 102400 nops, {{[3-9]}} jumps

// Where a function has over 1,024 of them, a free SGPR pair carries each.
// RUN: %listing 1 | %check --check-prefix=MANY --implicit-check-not='{{.*s_add_pc_i64.*}}'
// MANY: target [[#%x,TARGET:]] 0
// MANY: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// MANY-NEXT: {{.*}} s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#TARGET - PC - 4]])
// MANY-NEXT: {{.*}} s_set_pc_i64 s[2:3]

.include "layout.inc"
.include "../../rules/Inputs/registers.inc"
.macro jump target
  .long 0xbe804bfe // s_add_pc_i64 with a 64-bit literal
  .quad \target - . - 8
.endm
kernel k, sgprs=108
.if CASE == 0
1:s_sleep 1
  read_all_sgprs
  s_endpgm
forward: jump 2f
straight: nops 102400
2:s_sleep 2
  read_all_sgprs
  s_endpgm
backward: jump 1b
.else
  s_cmp_eq_u64 s[0:1], 0
  .rept 1025
    jump target
  .endr
target: s_endpgm
.endif
end k
metadata
