// c_api INPUT EXPECTED REFUSED ADDRESS: holds the library to what hotswap.h says.
// ADDRESS is that of the site in REFUSED that cannot be patched.
#include <assert.h>
#include <hotswap.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct { char start[1 << 16]; size_t size; } file_t;
static file_t input, expected, refused;
static const hotswap_request to_a0 = {"gfx1250-b0", "gfx1250-a0", HOTSWAP_ENTRY_TRAMPOLINES, 0};
static atomic_int is_done;

static void read_file(const char *path, file_t *out) {
  FILE *file = fopen(path, "rb");
  out->size = fread(out->start, 1, sizeof out->start, file);
  assert(feof(file) && !fclose(file));
}

static void rewrite_input(void) {
  const hotswap_result *result = hotswap_rewrite(input.start, input.size, &to_a0);
  assert(result->status == HOTSWAP_SUCCESS && !*result->message && !result->sites && !result->total_sites);
  assert(result->size == expected.size && !memcmp(result->bytes, expected.start, expected.size));
  hotswap_result_free(result);
}

static void expect_untouched(const file_t *file, hotswap_request request) {
  const hotswap_result *result = hotswap_rewrite(file->start, file->size, &request);
  assert(result->status == HOTSWAP_SUCCESS && result->bytes == file->start && result->size == file->size);
  hotswap_result_free(result);
}

static void expect_invalid(const void *bytes, size_t size, const hotswap_request *request, const char *words) {
  const hotswap_result *result = hotswap_rewrite(bytes, size, request);
  assert(result->status == HOTSWAP_INVALID && strstr(result->message, words));
  assert(!result->bytes && !result->size && !result->kernel && !result->rule && result->address == UINT64_MAX);
  hotswap_result_free(result);
}

static void expect_site(const hotswap_result *result, uint64_t address) {
  assert(result->listed_sites == 1 && result->total_sites == 1);
  const hotswap_site *site = result->sites;
  assert(strstr(site->message, "what clamp means") && strstr(site->next_step, "gfx1250-strict"));
  assert(!strcmp(site->kernel, "convert") && !strcmp(site->rule, "C2-unsupported-conversions"));
  assert(site->address == address && strstr(site->file, "convert.s") && site->line == 3);
}

static void expect_refusal(uint64_t address) {
  const hotswap_result *result = hotswap_rewrite(refused.start, refused.size, &to_a0);
  assert(result->status == HOTSWAP_REFUSED && !result->bytes && strstr(result->message, "what clamp means"));
  assert(!strcmp(result->kernel, "convert") && !strcmp(result->rule, "C2-unsupported-conversions"));
  assert(result->address == address);
  expect_site(result, address);
  hotswap_result_free(result);
}

static void expect_trap(uint64_t address) {
  hotswap_request request = to_a0;
  request.flags |= HOTSWAP_TRAP_UNPATCHABLE;
  const hotswap_result *result = hotswap_rewrite(refused.start, refused.size, &request);
  assert(result->status == HOTSWAP_SUCCESS && result->bytes != refused.start && !*result->message);
  expect_site(result, address);
  hotswap_result_free(result);
}

static void *keep_rewriting(void *unused) {
  while (!is_done) rewrite_input();
  return 0;
}

static void fork_among_rewrites(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) assert(!pthread_create(&threads[i], 0, keep_rewriting, 0));
  for (int i = 0, status; i < 20; i++) {
    pid_t child = fork();
    if (!child) alarm(60), rewrite_input(), _exit(0);
    assert(waitpid(child, &status, 0) == child && !status);
  }
  is_done = 1;
  for (int i = 0; i < 3; i++) assert(!pthread_join(threads[i], 0));
}

int main(int argc, char **argv) {
  read_file(argv[1], &input), read_file(argv[2], &expected), read_file(argv[3], &refused);
  rewrite_input();
  expect_untouched(&expected, to_a0);
  expect_untouched(&input, (hotswap_request){"gfx1250-b0", "gfx1250-b0", 0, 1});
  expect_refusal(strtoull(argv[4], 0, 16));
  expect_trap(strtoull(argv[4], 0, 16));
  expect_invalid(0, 0, &to_a0, "input is null");
  expect_invalid(input.start, input.size, 0, "request is null");
  expect_invalid(input.start, 0, &to_a0, "empty");
  expect_invalid(input.start, input.size / 2, &to_a0, "damaged");
  expect_invalid(input.start, input.size, &(hotswap_request){0}, "name is null");
  expect_invalid(input.start, input.size, &(hotswap_request){"gfx1250", "gfx\033"}, "gfx\\u{1b}");
  expect_invalid(input.start, input.size, &(hotswap_request){"gfx1250", "gfx1250", 8}, "flags 0x8");
  hotswap_result_free(0);
  if (!getenv("NO_FORK")) fork_among_rewrites();
  puts(hotswap_version());
}
