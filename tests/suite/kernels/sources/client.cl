// Calls a function of another object on each record of 13 bytes.

kernel void for_each_record(global const char *x, global int *y, ulong callback) {
  local char records[13 * 128];
  for (int i = THREAD; i < 13 * 128; i += 128) records[i] = x[i];
  SYNC();
  y[THREAD] = ((int (*)(local const char *))callback)(&records[13 * THREAD]);
}
