// Sound input that no B0-to-A0 request can rewrite: its code must move, and a word that runs
// cannot be read.

.include "kernel.inc"
kernel unreadable
  ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  .long 0xffffffff
  s_endpgm
end unreadable
metadata
