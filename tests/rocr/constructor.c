// A library that loads $CONSTRUCTOR_LOADS onto the first GPU while it is being opened, as a static
// initialiser in a HIP library can.
#include "client.h"

__attribute__((constructor)) static void load(void) {
  start_runtime();
  CHECK(load_from_memory(new_executable(), gpus[0], read_file(getenv("CONSTRUCTOR_LOADS"))));
}
