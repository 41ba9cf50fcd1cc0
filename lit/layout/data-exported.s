// Exported data among the code keeps its value and its section index in `.dynsym`. `strip`
// renumbers the section that holds the data afterwards, and leaves that table as it is.

// RUN: exported() { %llvm-readelf --dyn-syms $1 | grep constants; }
// RUN: %quietly 0 && %llvm-strip %t.out -o %t.stripped
// RUN: diff <(exported %t.elf) <(exported %t.stripped)
// RUN: hotswap-rewrite %t.stripped %b0-to-a0 --check

// `.symtab` names the section that holds it.
// RUN: %llvm-objdump -t %t.out | grep '[.]text[.]thunks.*constants'

.include "layout.inc"
kernel k
  outgrow
  s_endpgm
end k
.globl constants
.type constants,@object
constants: .long 1, 2
end constants
metadata
