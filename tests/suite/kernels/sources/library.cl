// Hands out a function for other objects to call.

static NOINLINE int checksum(local const char *record) {
  local const unaligned_int *fields = (local const unaligned_int *)record;
  return fields[0] ^ fields[2];
}

kernel void export_callback(global ulong *slot) { *slot = (ulong)checksum; }
