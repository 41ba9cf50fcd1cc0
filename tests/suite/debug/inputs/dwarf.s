// Every kind of list entry, address form and line opcode, in encodings too small for the new code.

.macro abbreviation code, tag, children, attributes:vararg
  .uleb128 \code, \tag, \children, \attributes, 0, 0
.endm
// DW_OP_lit0, DW_OP_lit3, DW_OP_LLVM_user DW_OP_LLVM_form_aspace_address
.macro vendor_expression
  .byte 4, 0x30, 0x33, 0xe9, 0x02
.endm
.macro set_address address
  .byte 0, 9, 2
  .quad \address
.endm
.macro line_header
  .long 9f - 1f
1:.short 4
  .long 3f - 2f
  // Instructions of 4 bytes, lines from -5 in a range of 14, and a 13th opcode with two operands.
2:.byte 4, 1, 1, -5, 14, 14, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 2, 0
  .asciz "a.c"
  .byte 0, 0, 0, 0
3:
.endm

.section .debug_abbrev
  // stmt_list, low_pc, ranges, addr_base, rnglists_base, loclists_base, AMD's augmentation
  abbreviation 1, 0x11, 1, 0x10, 0x17, 0x11, 0x01, 0x55, 0x23, 0x73, 0x17, 0x74, 0x17, 0x8c, 0x17, 0x3e09, 0x08
  abbreviation 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x1b, 0x12, 0x1b, 0x52, 0x06, 0x7a, 0x19 // subprogram, indexed ends
  abbreviation 3, 0x2e, 1, 0x03, 0x08, 0x12, 0x05, 0x11, 0x29 // subprogram, its length first
  abbreviation 4, 0x34, 0, 0x02, 0x22 // variable, indexed list
  abbreviation 5, 0x34, 0, 0x03, 0x08, 0x02, 0x18 // variable, expression
  abbreviation 6, 0x48, 0, 0x7d, 0x1b, 0x81, 0x01 // call site
  abbreviation 7, 0x0b, 0, 0x55, 0x17 // block, list
  abbreviation 8, 0x0a, 0, 0x11, 0x16 // label, indirect form
  abbreviation 9, 0x11, 1, 0x10, 0x17, 0x11, 0x01, 0x12, 0x01, 0x73, 0x17 // unit in one piece
  abbreviation 10, 0x11, 1, 0x10, 0x17, 0x11, 0x01, 0x12, 0x07 // the same in DWARF 4
  abbreviation 11, 0x34, 0, 0x02, 0x17 // variable, list
  .byte 0

.section .debug_info
  .long 9f - 1f
1:.short 5
  .byte 1, 8
  .long .debug_abbrev
  .byte 1
  .long .Lline0
  .quad 0
  .byte 0
  .long .Laddr0, .Lrnglists, .Lloclists
  .asciz "[llvm:v0.0]"
  .byte 2
  .asciz "first"
  .byte 0, 1 // Its end shares an entry with the next function's start.
  .long .Lb - .Lfirst
  .byte 4, 0, 4, 1
  .byte 6, 1
  .quad .Ld
  .byte 7
  .long .Lblock
  .byte 7
  .long .Lblock_tail
  .byte 8, 0x01
  .quad .Lc
  .byte 0
  .byte 3
  .asciz "second"
  .short .Lsecond_end - .Lsecond
  .byte 1
  .byte 5
  .asciz "pointer"
  .byte 10, 0x03
  .quad .Lhelper
  .byte 0x9f
  .byte 5
  .asciz "vendor"
  vendor_expression
  .byte 0, 0
9:
  .long 9f - 1f
1:.short 5
  .byte 1, 8
  .long .debug_abbrev
  .byte 9
  .long .Lline1
  .quad .Lhelper, .Li
  .long .Laddr1
  .byte 3
  .asciz "helper"
  .short .Li - .Lhelper
  .byte 0, 0, 0
9:
  .long 9f - 1f
1:.short 4
  .long .debug_abbrev
  .byte 8
  .byte 10
  .long .Lline2
  .quad .Li, .Lhelper_end - .Li
  .byte 11
  .long .Lloc
  .byte 0
9:

.section .debug_addr
  .long 9f - 1f
1:.byte 5, 0, 8, 0
.Laddr0:
  .quad .Lfirst, .Lsecond, .La, .Lc
9:.long 9f - 1f
1:.byte 5, 0, 8, 0
.Laddr1:
  .quad .Lhelper
9:

.section .debug_rnglists
  .long 9f - 1f
1:.byte 5, 0, 8, 0
  .long 1
.Lrnglists:
  .long .Lunit - .Lrnglists
.Lblock:
  .byte 3, 2 // startx_length
  .uleb128 .Lb - .La
.Lblock_tail:
  .byte 5 // base_address
  .quad .Lb
  .byte 4 // offset_pair
  .uleb128 .Lc - .Lb, .Ld - .Lb
  .byte 0
.Lunit:
  .byte 2, 0, 1 // startx_endx
  .byte 6 // start_end
  .quad .Lsecond, .Le
  .byte 7 // start_length
  .quad .Le
  .uleb128 .Lf - .Le
  .byte 1, 1, 4 // base_addressx, offset_pair
  .uleb128 .Lf - .Lsecond, .Lsecond_end - .Lsecond
  .byte 0
9:

.section .debug_loclists
  .long 9f - 1f
1:.byte 5, 0, 8, 0
  .long 2
.Lloclists:
  .long 2f - .Lloclists, 3f - .Lloclists
2:.byte 1, 0, 4 // base_addressx, offset_pair
  .uleb128 0, .Lb - .Lfirst
  vendor_expression
  .byte 4, 0, 0 // empty, at the entry
  vendor_expression
  .byte 2, 3, 1 // startx_endx
  vendor_expression
  .byte 5 // default_location
  vendor_expression
  .byte 0
3:.byte 3, 2 // startx_length
  .uleb128 .Lb - .La
  vendor_expression
  .byte 7 // start_end
  .quad .Lb, .Lc
  vendor_expression
  .byte 8 // start_length
  .quad .Lc
  .uleb128 .Ld - .Lc
  vendor_expression
  .byte 6 // base_address
  .quad .Ld
  .byte 4
  .uleb128 0, .Lfirst_end - .Ld
  vendor_expression
  .byte 0
9:

.section .debug_loc
.Lloc:
  .quad 0, .Lhelper_end - .Li
  .byte 1, 0, 0x50
  .quad -1, .Lhelper, 0, .Li - .Lhelper
  .byte 1, 0, 0x51
  .quad -1, 0, .Lhelper, .Lhelper_end
  .byte 1, 0, 0x52
  .quad 0, 0

.section .debug_line
.Lline0:
  line_header
  set_address .Lfirst
  .byte 10, 1 // prologue_end, copy
  .byte 14 + 6 + 14 // special, to .La
  .byte 8, 13, 0x81, 1, 2, 5, 7 // const_add_pc, the 13th opcode, column
  .byte 0, 3, 0x80, 1, 2, 0, 2, 4, 9 // a vendor's extended opcode, discriminator
  .byte 14 + 7 + 14 * 13 // special, to .Lb
  .byte 9 // fixed_advance_pc
  .short .Ld - .Lb
  .byte 6, 7, 11, 12, 3, 14 + 2 // is_stmt, basic_block, epilogue_begin, isa, special
  .byte 2, 2, 14 + 8, 0, 1, 1 // an empty last row
  set_address .Lsecond
  .byte 1, 2
  .uleb128 (.Lf - .Lsecond) / 4
  .byte 3, 20, 1
  set_address .Lg
  .byte 14 + 9, 2, (.Lh - .Lg) / 4, 14 + 9
  set_address .Lsecond_end
  .byte 0, 1, 1
9:
.Lline1:
  line_header
  set_address .Lhelper
  .byte 14 + 12, 2, 2, 0, 1, 1
9:
.Lline2:
  line_header
  set_address .Li
  .byte 14 + 13, 2, 1, 0, 1, 1
9:

.macro frames name
  .p2align 3
.L\name:
  .long 9f - 1f
1:.long -1
  .byte 4
  .asciz "[llvm:v0.0]"
  .byte 8, 0, 4, 4, 16
  .p2align 3
9:
.endm

.section .debug_frame
  frames cie0
  .long 9f - 1f
1:.long .Lcie0
  .quad .Lsecond, .Lsecond_end - .Lsecond
  .byte 0x30, 64, 0, 6 // DW_CFA_LLVM_def_aspace_cfa
  .byte 0x02, (.Lf - .Lsecond) / 4, 0x10, 16
  vendor_expression
  .byte 0x40 + (.Lh - .Lf) / 4, 0x07, 16
  .p2align 3
9:frames cie1
  .long 9f - 1f
1:.long .Lcie1
  .quad .Lfirst, .Lfirst_end - .Lfirst
  .byte 0x40 + (.Ld - .Lfirst) / 4, 0x31, 64, 0x7f, 6 // DW_CFA_LLVM_def_aspace_cfa_sf
  .byte 0x42, 0x07, 16 // a rule at the very end
  .p2align 3
9:.long 9f - 1f
1:.long .Lcie0
  .quad .Lhelper, .Lhelper_end - .Lhelper
  .byte 0x0c, 64, 0, 0x01 // DW_CFA_set_loc
  .quad .Li
  .byte 0x07, 16
  .p2align 3
9:
