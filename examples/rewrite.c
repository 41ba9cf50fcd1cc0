/* Makes a file fit for A0 through the C API. From a checkout, after `cargo build`:
 *
 *   cc examples/rewrite.c -Isrc/loadtime -Ltarget/debug -lhotswap -Wl,-rpath,"$PWD/target/debug" -o target/rewrite
 *   target/rewrite tests/sample/stencil.co /tmp/stencil.a0.co
 */
#include <hotswap.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char *path) {
  perror(path);
  exit(2);
}

static void *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  long end = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  void *bytes = end < 0 ? NULL : malloc(end);
  if (!bytes) fail(path);
  rewind(file);
  *size = fread(bytes, 1, end, file);
  if (ferror(file) || fclose(file)) fail(path);
  return bytes;
}

static void write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(bytes, 1, size, file) != size || fclose(file)) fail(path);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: rewrite INPUT OUTPUT\n", stderr);
    return 2;
  }
  size_t size;
  void *input = read_file(argv[1], &size);

  hotswap_request request = {
      .source_isa = "gfx1250-b0",
      .target_isa = "gfx1250-a0",
      .flags = HOTSWAP_ENTRY_TRAMPOLINES,
  };
  const hotswap_result *result = hotswap_rewrite(input, size, &request);
  hotswap_status status = result->status;
  if (status == HOTSWAP_SUCCESS) {
    write_file(argv[2], result->bytes, result->size);
    puts(result->bytes == input ? "already fit" : "rewritten");
  } else {
    fprintf(stderr, "%s\n", result->message);
  }
  hotswap_result_free(result);
  free(input);
  return status;
}
