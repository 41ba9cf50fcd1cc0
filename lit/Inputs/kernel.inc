// Macros that keep a test down to its instructions:
//
//   .include "kernel.inc"
//   kernel scale, sgprs=16    // label, descriptor and metadata entry
//     s_endpgm
//   end scale                 // gives the symbol its size
//   function helper
//     s_set_pc_i64 s[30:31]
//   end helper
//   metadata                  // once, last: the note for all kernels above

.macro function name, align=2
  .p2align \align
  .type \name,@function
\name:
.endm

// pointer=0 leaves s[0:1] without the kernarg pointer. `directive` is one more line of the
// descriptor, and `keys` more metadata, as in keys=".gfx1250_revision: B0".
.macro kernel name, sgprs=8, vgprs=8, pointer=1, workgroup=256, directive, keys
  .pushsection .rodata, "a"
  .p2align 6
  .globl \name
  .protected \name
  .amdhsa_kernel \name
    .amdhsa_user_sgpr_kernarg_segment_ptr \pointer
    .amdhsa_next_free_vgpr \vgprs
    // .sgpr_count may include VCC, which this count may not.
    .amdhsa_next_free_sgpr 106 - max(106 - \sgprs, 0)
    \directive
  .end_amdhsa_kernel
  .popsection
  with_entries keep_entries, "{.name: \name, .symbol: \name\().kd, .sgpr_count: \sgprs, .vgpr_count: \vgprs, .max_flat_workgroup_size: \workgroup, .wavefront_size: 32, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, \keys},"
  function \name, 8
.endm

.macro end name
  .size \name, . - \name
.endm

.macro metadata
  with_entries write_note
.endm

// The assembler has no string variables, so the entries so far live in the body of a macro.
.macro keep_entries entries
  .macro with_entries action, more
    .purgem with_entries
    \action "\entries \more"
  .endm
.endm

.macro write_note entries
  .amdgpu_metadata
{amdhsa.version: [1, 2], amdhsa.kernels: [\entries]}
  .end_amdgpu_metadata
.endm

keep_entries
.text
