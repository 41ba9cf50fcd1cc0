// The order in which a scratch SGPR is chosen, shown by where R6 saves s4.

// RUN: %patch 0 | %check
// RUN: %llvm-readelf --notes %t.out | grep -E '\.(name|sgpr_count):' | xargs -n4 \
// RUN:   | %check --check-prefix=NOTE
// RUN: %patch 1 | %check --check-prefix=ORPHAN
// RUN: %quietly 2

.include "kernel.inc"
.include "registers.inc"
.macro site
  tensor_load_to_lds s[0:3], s[4:11]
  s_cmp_eq_u32 s4, 0
.endm

.if CASE == 0
// One above all that are named. The count covers it and VCC.
kernel above, sgprs=21
  s_mov_b32 s20, 0
  site
  s_endpgm
end above
// CHECK-LABEL: <above>:
// CHECK-NEXT: s_mov_b32 s20, 0
// CHECK-NEXT: s_mov_b32 s21, s4
// NOTE: .name: above .sgpr_count: 24

// A write to s102 or s103 would delay a read of the flat-scratch base.
kernel skips, sgprs=102
  site
  read sgpr, 0, 101
  s_endpgm
end skips
// CHECK-LABEL: <skips>:
// CHECK-NEXT: s_mov_b32 s104, s4
// NOTE: .name: skips .sgpr_count: 107

kernel hole, sgprs=106
  site
  read sgpr, 0, 49
  read sgpr, 51, 105
  s_endpgm
end hole
// CHECK-LABEL: <hole>:
// CHECK-NEXT: s_mov_b32 s50, s4
// NOTE: .name: hole .sgpr_count: 106

kernel vcc_high, sgprs=108
  site
  read sgpr, 0, 105
  s_cmp_eq_u32 vcc_lo, 0
  s_endpgm
end vcc_high
// CHECK-LABEL: <vcc_high>:
// CHECK-NEXT: s_mov_b32 vcc_hi, s4

// s40 is dead, but a load may still be on its way to it. s20 only seems dead: the write is
// conditional. Nor does the write of vcc_lo free vcc_hi.
kernel dead, sgprs=108
  site
  s_cmov_b32 s20, 0
  s_mov_b32 vcc_lo, 0
  s_mov_b32 s40, 0
  read_all_sgprs
  s_endpgm
end dead
// CHECK-LABEL: <dead>:
// CHECK-NEXT: s_wait_kmcnt 0x0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_mov_b32 s40, s4

// A caller keeps s40 across the call, whatever the convention says. Callers in other objects expect
// s30 to s39 back, and may pass arguments in those below. Both callers here are charged, the second
// through a pointer.
kernel direct, sgprs=41
  s_call_i64 s[12:13], shared
  s_cmp_eq_u32 s40, 0
  s_endpgm
end direct
kernel indirect, sgprs=14
  s_swap_pc_i64 s[12:13], s[0:1]
  s_endpgm
end indirect
function shared
  site
  s_set_pc_i64 s[12:13]
end shared
.pushsection .data
  .quad shared
.popsection
// CHECK-LABEL: <shared>:
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-NEXT: s_wait_kmcnt 0x0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_mov_b32 s41, s4
// NOTE: .name: direct .sgpr_count: 44
// NOTE: .name: indirect .sgpr_count: 44

// A symbol with no size still owns the code behind it.
kernel unsized, sgprs=72
  site
  s_cmp_eq_u32 s70, 0
  s_endpgm
// CHECK-LABEL: <unsized>:
// CHECK-NEXT: s_mov_b32 s71, s4
// NOTE: .name: unsized .sgpr_count: 74

.elseif CASE == 2
// Nothing calls this, so its last jump may lead to the exported function. That returns to nobody.
function unused
  site
  s_set_pc_i64 s[30:31]
end unused
.globl exported
function exported
  s_set_pc_i64 s[30:31]
end exported

.else
// With no known caller, a register that is proven dead is the safer choice.
function orphan
  site
  s_mov_b32 s60, 0
  s_set_pc_i64 s[30:31]
end orphan
// ORPHAN: <orphan>:
// ORPHAN: s_mov_b32 s60, s4
.endif
metadata
