// What the runtime's test clients share. They use only its public API.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) do { int s = call; if (s) { printf("0x%x from %s\n", s, #call); exit(1); } } while (0)
#define OBJECT_INFO(object, what, out) \
  CHECK(loader.hsa_ven_amd_loader_loaded_code_object_get_info(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_##what, out))

typedef struct { char *start; size_t size; } bytes_t;

static hsa_ven_amd_loader_1_03_pfn_t loader;
static hsa_agent_t gpus[8];
static int gpu_count;

static inline hsa_status_t note_gpu(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU) gpus[gpu_count++] = agent;
  return HSA_STATUS_SUCCESS;
}
static inline void start_runtime(void) {
  gpu_count = 0;
  CHECK(hsa_init());
  CHECK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
  CHECK(hsa_iterate_agents(note_gpu, 0));
}

static inline bytes_t read_file(const char *path) {
  int fd = open(path, O_RDONLY);
  bytes_t file = {.size = lseek(fd, 0, SEEK_END)};
  if (fd < 0 || !(file.start = malloc(file.size)) || pread(fd, file.start, file.size, 0) != (ssize_t)file.size) perror(path), exit(1);
  close(fd);
  return file;
}

static inline hsa_executable_t new_executable(void) {
  hsa_executable_t executable;
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, 0, &executable));
  return executable;
}
// As HIP and OpenMP do it.
static inline hsa_status_t load_from_memory(hsa_executable_t executable, hsa_agent_t agent, bytes_t file) {
  hsa_code_object_reader_t reader;
  CHECK(hsa_code_object_reader_create_from_memory(file.start, file.size, &reader));
  hsa_status_t status = hsa_executable_load_agent_code_object(executable, agent, reader, 0, 0);
  CHECK(hsa_code_object_reader_destroy(reader));
  return status;
}

static inline hsa_status_t note_object(hsa_executable_t executable, hsa_loaded_code_object_t object, void *out) {
  *(hsa_loaded_code_object_t *)out = object;
  return HSA_STATUS_SUCCESS;
}
// The last object that the loader lists in an executable; its handle is 0 if there is none.
static inline hsa_loaded_code_object_t object_of(hsa_executable_t executable) {
  hsa_loaded_code_object_t object = {0};
  CHECK(loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, note_object, &object));
  return object;
}
// Its ELF file, as a profiler finds it.
static inline bytes_t elf_of(hsa_executable_t executable) {
  bytes_t elf;
  OBJECT_INFO(object_of(executable), CODE_OBJECT_STORAGE_MEMORY_BASE, &elf.start);
  OBJECT_INFO(object_of(executable), CODE_OBJECT_STORAGE_MEMORY_SIZE, &elf.size);
  return elf;
}
