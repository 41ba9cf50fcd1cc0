// With every VGPR live, the allocation grows: in descriptor and metadata together, for each kernel
// that reaches the site, and only while a workgroup still fits.

// RUN: %patch 0 | %check
// RUN: %llvm-readelf --notes %t.out | grep -E '\.(name|vgpr_count):' | xargs -n4 \
// RUN:   | %check --check-prefix=NOTE
// The descriptors differ only in their entries and in the VGPR blocks, at byte 48.
// RUN: descriptors() { %llvm-objcopy -O binary -j .rodata $1 - | od -An -v -tu1 -w64 | cut -c1-64,97-; }
// RUN: diff <(descriptors %t.elf | awk 'NR != 5 { $41++ } { $1 = $1; print }') \
// RUN:   <(descriptors %t.out | awk '{ $1 = $1; print }')
// RUN: %refusals 1-5 | %check --check-prefix=REFUSED

// A kernel with dynamic VGPRs (bit 17 of RSRC3, at byte 44) cannot grow.
// RUN: %build 0 && %llvm-objcopy -O binary -j .rodata %t.elf %t.rodata
// RUN: printf '\x02' | dd of=%t.rodata bs=1 seek=46 conv=notrunc status=none
// RUN: %llvm-objcopy --update-section .rodata=%t.rodata %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --expect-status ERROR 2>&1 \
// RUN:   | grep 'to_limit at .* needs scratch VGPRs'

.include "kernel.inc"
.include "registers.inc"
.macro full name, vgprs, workgroup
kernel \name, vgprs=\vgprs, workgroup=\workgroup
.if CASE
site:
.endif
  ds_store_addtid_b32 v0
  ds_store_addtid_b32 v1 // sites share their scratch
  read vgpr, 0, (\vgprs-1)
  s_endpgm
end \name
.endm

.if CASE == 0
full to_limit, 112, 1024
// CHECK-LABEL: <to_limit>:
// CHECK: ds_store_b32 v112, v0
// CHECK: ds_store_b32 v112, v1
// NOTE: .name: to_limit .vgpr_count: 113

// The new register is in the next bank.
full next_bank, 256, 384
// CHECK-LABEL: <next_bank>:
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 64
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v0, -1, 0
// CHECK: s_set_vgpr_msb 0x4041
// CHECK: ds_store_b32 v0, v0
// CHECK: s_set_vgpr_msb 0x4100
// NOTE: .name: next_bank .vgpr_count: 257

.irp name, first, second
kernel \name, vgprs=16
  s_call_i64 s[30:31], shared
  read vgpr, 0, 15
  s_endpgm
end \name
.endr
kernel bystander, vgprs=16
  s_endpgm
end bystander
function shared
  ds_store_addtid_b32 v0
  s_set_pc_i64 s[30:31]
end shared
// CHECK-LABEL: <shared>:
// CHECK: ds_store_b32 v16, v0
// NOTE: .name: first .vgpr_count: 17
// NOTE: .name: second .vgpr_count: 17
// NOTE: .name: bystander .vgpr_count: 16

.elseif CASE == 1
full k, 128, 1024
.elseif CASE == 2
full k, 256, 512
.elseif CASE == 3
full k, 16, 2048
.elseif CASE == 4
full k, 16, 64
.else
// One of the two callers cannot grow.
.irp workgroup, 64, 1024
kernel caller\workgroup, vgprs=128, workgroup=\workgroup
  s_call_i64 s[30:31], k
  read vgpr, 0, 127
  s_endpgm
end caller\workgroup
.endr
function k
site: ds_store_addtid_b32 v0
  s_set_pc_i64 s[30:31]
end k
.endif
// REFUSED-COUNT-5: k at <site>: `ds_store_addtid_b32 v0`: its patch needs scratch VGPRs: all are in use, and more would not leave room for a workgroup, or the metadata does not show that they would (R5-ds-addtid)

.if CASE != 4
metadata
.endif
