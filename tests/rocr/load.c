// load ROUTE FILE OUT [OFFSET SIZE]: loads FILE onto every GPU, and freezes it.
//
// For GPU n it writes OUT.n.elf, the code object as a profiler would find it, and OUT.n.image, the
// device memory. It prints the status, the URI that a debugger would follow, and the address of the first.
//   ROUTE: memory, file, slice (AMD's reader for a part of a file), old-slice (the same, by the old
//          table call), deprecated, program
// With $LOAD_TWICE it shuts the runtime down and does it all again.
#include "client.h"

static const char *route, *path, *out;
static size_t offset, size;
static int is(const char *name) { return !strcmp(route, name); }

static void save(int gpu, const char *suffix, bytes_t bytes) {
  char name[4096];
  snprintf(name, sizeof name, "%s.%d.%s", out, gpu, suffix);
  FILE *file = fopen(name, "wb");
  if (!file || fwrite(bytes.start, 1, bytes.size, file) != bytes.size || fclose(file)) perror(name), exit(1);
}

static void load_onto(int gpu) {
  bytes_t file = read_file(path);
  int fd = open(path, O_RDONLY);
  hsa_code_object_reader_t reader;
  if (is("file")) CHECK(hsa_code_object_reader_create_from_file(fd, &reader));
  else if (is("slice") || is("old-slice"))
    CHECK(loader.hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(fd, offset, size ?: file.size, &reader));
  else CHECK(hsa_code_object_reader_create_from_memory(file.start, file.size, &reader));
  close(fd);

  hsa_executable_t executable = new_executable();
  hsa_status_t status =
      is("deprecated") ? hsa_executable_load_code_object(executable, gpus[gpu], (hsa_code_object_t){(uint64_t)file.start}, 0)
      : is("program")  ? hsa_executable_load_program_code_object(executable, reader, 0, 0)
                       : hsa_executable_load_agent_code_object(executable, gpus[gpu], reader, 0, 0);
  char uri[4096] = "";
  if (!status) {
    bytes_t image;
    CHECK(hsa_executable_freeze(executable, 0));
    OBJECT_INFO(object_of(executable), URI, uri);
    OBJECT_INFO(object_of(executable), LOAD_BASE, &image.start);
    OBJECT_INFO(object_of(executable), LOAD_SIZE, &image.size);
    save(gpu, "elf", elf_of(executable));
    save(gpu, "image", image);
    printf("gpu %d: 0 %s %p\n", gpu, *uri ? uri : "-", elf_of(executable).start);
  } else {
    printf("gpu %d: 0x%x\n", gpu, status);
  }
  CHECK(hsa_executable_destroy(executable));
  CHECK(hsa_code_object_reader_destroy(reader));
  free(file.start);
}

int main(int argc, char **argv) {
  if (argc != 4 && argc != 6) return fputs("usage: load ROUTE FILE OUT [OFFSET SIZE]\n", stderr), 2;
  route = argv[1], path = argv[2], out = argv[3];
  if (argc == 6) offset = atol(argv[4]), size = atol(argv[5]);
  for (int round = getenv("LOAD_TWICE") ? 2 : 1; round--;) {
    start_runtime();
    if (is("old-slice")) CHECK(hsa_system_get_extension_table(HSA_EXTENSION_AMD_LOADER, 1, 3, &loader));
    for (int gpu = 0; gpu < gpu_count; gpu++) load_onto(gpu);
    CHECK(hsa_shut_down());
  }
}
