// A data symbol inside another does not split it, however well aligned it happens to be.

// RUN: %quietly 0
// RUN: %llvm-nm --print-size %t.out | %FileCheck %s
// CHECK: {{0+}}5c t outer

.include "layout.inc"
kernel k
  grow
  nops 6
  s_endpgm
end k
.type outer,@object
outer: .fill 7, 4, 1
.type inner,@object
inner: .fill 16, 4, 2
end inner
end outer
metadata
