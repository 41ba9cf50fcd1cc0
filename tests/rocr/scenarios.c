// scenarios NAME INPUT EXPECTED [COUNT]: uses the loader as long-running programs do, and fails
// unless the first GPU holds the file EXPECTED each time that it loads INPUT.
#define _GNU_SOURCE
#include "client.h"
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

enum { THREADS = 16 };
static bytes_t input, expected;
static long count;
static atomic_long loads_left, serial;

static int differs(bytes_t elf, bytes_t wanted) { return elf.size != wanted.size || memcmp(elf.start, wanted.start, elf.size); }

static void load_input(void) {
  hsa_executable_t executable = new_executable();
  CHECK(load_from_memory(executable, gpus[0], input));
  CHECK(hsa_executable_freeze(executable, 0));
  CHECK(differs(elf_of(executable), expected));
  CHECK(hsa_executable_destroy(executable));
}

// Loads bytes that were never seen before, as a JIT compiler does: a copy of the input with a
// serial number in place of the compiler's name.
static void load_new_object(void) {
  static const char name[] = "clang version";
  bytes_t copy = {memcpy(malloc(input.size), input.start, input.size), input.size};
  char stamp[sizeof name];
  snprintf(stamp, sizeof stamp, "#%012d", (int)serial++);
  memcpy(memmem(copy.start, copy.size, name, strlen(name)), stamp, strlen(name));
  hsa_executable_t executable = new_executable();
  CHECK(load_from_memory(executable, gpus[0], copy));
  bytes_t elf = elf_of(executable);
  CHECK(elf.size != expected.size || !memmem(elf.start, elf.size, stamp, strlen(name)));
  CHECK(hsa_executable_destroy(executable));
  free(copy.start);
}

static void *load_both_kinds(void *unused) {
  for (long left; (left = loads_left--) > 0;) left % 2 ? load_input() : load_new_object();
  return 0;
}
static void in_threads(void *(*work)(void *)) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], 0, work, 0));
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], 0));
}

static long mapped_pages(int resident) {
  long pages[2];
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%ld %ld", &pages[0], &pages[1]) != 2);
  fclose(file);
  return pages[resident];
}

// After a warm-up and after COUNT loads, prints the bytes that are allocated and resident.
static void churn(void) {
  for (int round = 0; round < 2; round++) {
    loads_left = round ? count : count / 5;
    in_threads(load_both_kinds);
    struct mallinfo2 heap = mallinfo2();
    printf("%zu %ld\n", heap.uordblks + heap.hblkhd, mapped_pages(1) * getpagesize());
  }
}

static void *load_with_the_others(void *unused) {
  static atomic_int ready;
  for (ready++; ready < THREADS;) sched_yield();
  load_input();
  return 0;
}
static void race(void) { in_threads(load_with_the_others); }

// The loader lists the object even if its load fails late. Its bytes must outlive COUNT other
// objects, and the runtime's shutdown.
static void keep(void) {
  hsa_executable_t executable = new_executable();
  printf("0x%x\n", load_from_memory(executable, gpus[0], input));
  bytes_t elf = elf_of(executable), kept = expected;
  free(input.start);
  input = read_file(getenv("OTHER_INPUT")), expected = read_file(getenv("OTHER_EXPECTED"));
  for (long i = 0; i < count; i++) load_new_object();
  CHECK(differs(elf, kept));
  CHECK(hsa_shut_down());
  CHECK(differs(elf, kept));
  free(kept.start);
  start_runtime();
}

// The runtime does not let a child use its parent's GPUs, so each process starts it for itself.
static void fork_after_load(void) {
  load_input();
  CHECK(hsa_shut_down());
  int status;
  pid_t child = fork();
  alarm(60);
  start_runtime();
  load_input();
  load_new_object();
  if (child) CHECK(waitpid(child, &status, 0) != child || status);
}

static int thread_count(void) {
  struct stat tasks;
  CHECK(stat("/proc/self/task", &tasks));
  return tasks.st_nlink - 2;
}
static void *be_refused(void *executable) {
  CHECK(load_from_memory(*(hsa_executable_t *)executable, gpus[0], input) != HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
  loads_left = 0;
  return 0;
}
// Forks while a thread is rewriting the input, and asks for the same input in the child. It must be
// one that is refused, since the child may not reach its parent's loader.
static void fork_during_load(void) {
  hsa_executable_t executable = new_executable();
  pthread_t thread;
  int status, with_loading_thread = thread_count() + 1;
  loads_left = 1;
  CHECK(pthread_create(&thread, 0, be_refused, &executable));
  while (loads_left && thread_count() <= with_loading_thread) usleep(100);
  pid_t child = fork();
  if (!child) alarm(30), be_refused(&executable), _exit(0);
  CHECK(waitpid(child, &status, 0) != child || status || pthread_join(thread, 0));
}

// Prints the status of a load with only COUNT bytes of address space to spare, then loads again.
static void starve(void) {
  struct rlimit old, tight;
  CHECK(getrlimit(RLIMIT_AS, &old));
  tight = (struct rlimit){mapped_pages(0) * getpagesize() + count, old.rlim_max};
  CHECK(setrlimit(RLIMIT_AS, &tight));
  printf("0x%x\n", load_from_memory(new_executable(), gpus[0], input));
  CHECK(setrlimit(RLIMIT_AS, &old));
  load_input();
}

static void open_library(void) { CHECK(!dlopen(getenv("LIBRARY"), RTLD_NOW)); }

// Prints the seconds that three loads take: the first, one onto the second GPU, and one from
// another copy of the bytes. Then prints the peak memory in bytes.
static void time_loads(void) {
  bytes_t copy = {memcpy(malloc(input.size), input.start, input.size), input.size};
  for (int i = 0; i < 3; i++) {
    hsa_executable_t executable = new_executable();
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    CHECK(load_from_memory(executable, gpus[i == 1], i == 2 ? copy : input));
    clock_gettime(CLOCK_MONOTONIC, &to);
    printf("%.6f\n", (to.tv_sec - from.tv_sec) + (to.tv_nsec - from.tv_nsec) / 1e9);
    CHECK(differs(elf_of(executable), expected));
    CHECK(hsa_executable_destroy(executable));
  }
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage));
  printf("%ld\n", usage.ru_maxrss * 1024);
}

int main(int argc, char **argv) {
  static const struct { const char *name; void (*run)(void); } scenarios[] = {
      {"churn", churn}, {"race", race}, {"keep", keep}, {"fork", fork_after_load},
      {"fork-during", fork_during_load}, {"starve", starve}, {"dlopen", open_library}, {"time", time_loads},
  };
  for (size_t i = 0; argc >= 4 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name)) continue;
    input = read_file(argv[2]), expected = read_file(argv[3]), count = argc > 4 ? atol(argv[4]) : 0;
    start_runtime();
    scenarios[i].run();
    return hsa_shut_down();
  }
  return fputs("usage: scenarios NAME INPUT EXPECTED [COUNT]\n", stderr), 2;
}
