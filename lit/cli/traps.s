// --trap-unpatchable puts a trap over each site that cannot be patched, and names it.

// RUN: build() { %assemble -Wa,-defsym,CASE=$1 $2 %s -o %t.elf; }
// RUN: run() { hotswap-rewrite "$1" %b0-to-a0 "${@:2}" 2>&1 && echo "exit 0" || echo "exit $?"; }

// RUN: rewrite() { run %t.elf --trap-unpatchable --check-idempotent -o %t.out | %FileCheck %s; }
// RUN: build 0 -c && rewrite && %disassemble %t.out | %FileCheck %s --check-prefix=CODE
// RUN: build 0 && rewrite && %disassemble %t.out | %FileCheck %s --check-prefix=CODE
// CHECK: rewritten: 3 traps, 1 x two-address LDS split
// CHECK: warning: {{.*}}: trap for elect(int*) at 0x{{.*}}: `s_barrier_signal_isfirst -3`: its SCC
// CHECK-NEXT: warning: {{.*}}: trap for convert at 0x{{.*}}: `v_cvt_pk_fp8_f16 {{.*}} clamp`:
// CHECK-NEXT: warning: {{.*}}: trap for unknown at 0x{{.*}}: `.long 0xffffffff`: this is no known
// CHECK-NEXT: help: compile this code for gfx1250-strict
// CHECK-NEXT: help: if the word is data
// CHECK: exit 0

// CODE-LABEL: <clean>:
// CODE-NEXT: ds_load_b32
// CODE-NEXT: ds_load_b32
// CODE-LABEL: <_Z5electPi>:
// CODE-NEXT: s_trap 0xa002
// CODE-NEXT: s_barrier_wait
// CODE-LABEL: <convert>:
// CODE-NEXT: s_trap 0xa002
// CODE-NEXT: s_trap 2
// CODE-NEXT: s_endpgm
// CODE-LABEL: <unknown>:
// CODE-NEXT: s_trap 0xa002
// CODE-NEXT: s_endpgm

// --check counts the traps as work. Their result is fit for any request, which names them again.
// RUN: run %t.elf --trap-unpatchable --check | %FileCheck %s --check-prefix=NEEDED
// NEEDED: NEEDED: {{.*}}: 3 traps,
// NEEDED-NEXT: exit 3
// RUN: run %t.out --check | %FileCheck %s --check-prefix=AGAIN
// RUN: run %t.out --check --trap-unpatchable | %FileCheck %s --check-prefix=AGAIN
// AGAIN: unchanged: already fit for the request, but for its traps
// AGAIN-COUNT-3: warning: {{.*}} `s_trap 0xa002`: an earlier rewrite could not patch this site
// AGAIN: exit 0

// RUN: run %t.elf --trap-unpatchable --diff --kernel convert | %FileCheck %s --check-prefix=DIFF
// DIFF: @@ convert 0x{{.*}} @@ trap
// DIFF-NEXT: - v_cvt_pk_fp8_f16
// DIFF-NEXT: + s_trap 0xa002
// DIFF-NEXT: + s_trap 2

// Without the option, the refusal offers it.
// RUN: run %t.elf --check | %FileCheck %s --check-prefix=OFFER
// OFFER-COUNT-3: hotswap: error:
// OFFER: help: --trap-unpatchable makes
// OFFER: exit 1

// These get no trap, and only they are then refused.
// RUN: refused() { run %t.elf --trap-unpatchable --check \
// RUN:   | %FileCheck %s --check-prefixes=$1,REFUSED --implicit-check-not=trap\ for --implicit-check-not=error: --implicit-check-not=makes; }
// RUN: build 1 && refused TABLE
// TABLE: error: {{.*}}: reader at {{.*}} `.long 0xffffffff`: this is no known instruction
// RUN: build 2 -c && refused RELOCATED
// RELOCATED: error: {{.*}}: linked at {{.*}} `v_cvt_pk_fp8_f16 {{.*}}`: what clamp means
// RUN: build 3 && refused DATA
// DATA: error: {{.*}} `v_cvt_pk_fp8_f16 {{.*}}`: it would be patched, but no path and no symbol shows
// DATA-NEXT: help: rewrite the object before it is stripped
// REFUSED: exit 1

.include "kernel.inc"
kernel clean
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  s_endpgm
end clean
kernel _Z5electPi
  s_barrier_signal_isfirst -3
  s_barrier_wait -3
  s_cselect_b32 s2, 1, 0
  s_endpgm
end _Z5electPi
kernel convert
  v_cvt_pk_fp8_f16 v0, v1 clamp
  s_endpgm
end convert

.if CASE == 0
kernel unknown
  .long 0xffffffff
  s_endpgm
end unknown
.elseif CASE == 1
// The word follows a trap of the program's own, and is loaded.
kernel reader
  s_get_pc_i64 s[4:5]
  s_load_b32 s2, s[4:5], 12
  s_trap 2
  .long 0xffffffff
  s_endpgm
end reader
.elseif CASE == 2
kernel linked
  v_cvt_pk_fp8_f16 v0, 0x12345678 clamp
  .reloc . - 4, R_AMDGPU_ABS32_LO, elsewhere
  s_endpgm
end linked
.elseif CASE == 3
.p2align 8
.Lunnamed:
  v_cvt_pk_fp8_f16 v0, v1 clamp
  s_set_pc_i64 s[30:31]
.data
  .quad .Lunnamed
.endif
metadata
