/* Rewrites compiled AMDGPU gfx1250 code in memory. Link with -lhotswap.
 *
 * The functions may be called from any number of threads, and in a forked child. They read no
 * files or environment variables of their own, and no thread outlives a call. */
#ifndef HOTSWAP_H
#define HOTSWAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum hotswap_status {
  HOTSWAP_SUCCESS = 0,
  /* The input is sound but cannot be rewritten. */
  HOTSWAP_REFUSED = 1,
  /* The request makes no sense, or the input is damaged, past a limit or of another kind. */
  HOTSWAP_INVALID = 2,
  /* There was no memory for the result, or no thread to spare. A later try may succeed. */
  HOTSWAP_OUT_OF_RESOURCES = 3,
  /* The result failed verification, or the library has a bug. */
  HOTSWAP_INTERNAL = 4
} hotswap_status;

enum {
  /* Give every kernel the entry prologue. */
  HOTSWAP_ENTRY_TRAMPOLINES = 1,
  /* For a B0 target, mask tensor loads that run outside a cluster. */
  HOTSWAP_STRICT_MODE = 2,
  /* Turn each site that cannot be patched into a trap, and do not refuse its object. */
  HOTSWAP_TRAP_UNPATCHABLE = 4
};

typedef struct hotswap_request {
  /* ISA names as on the command line, such as "gfx1250-b0" and "gfx1250-a0". */
  const char *source_isa;
  const char *target_isa;
  /* Any of the flags above. */
  uint32_t flags;
  /* The most threads to use; 0 stands for one per core. */
  uint32_t threads;
} hotswap_request;

/* A site that cannot be patched. */
typedef struct hotswap_site {
  /* The place, the instruction and the reason, as one line. */
  const char *message;
  /* The kernel or function; the rule, or NULL; and the address in the input. */
  const char *kernel;
  const char *rule;
  uint64_t address;
  /* What the author of the kernel can do about it. */
  const char *next_step;
  /* Its source line; NULL and 0 without debug information. */
  const char *file;
  uint32_t line;
} hotswap_site;

/* Only the library makes one, and a later version may add fields at the end. */
typedef struct hotswap_result {
  hotswap_status status;
  /* On success, the file that is fit for the target; otherwise NULL and 0. If the input needs no
   * change, this is the caller's own pointer. */
  const void *bytes;
  size_t size;
  /* Why it failed, as one line of UTF-8; empty on success. */
  const char *message;
  /* Where the first refusal arose: the kernel or function, the rule, and the address in the input. Those
   * that do not apply are NULL, NULL and UINT64_MAX. */
  const char *kernel;
  const char *rule;
  uint64_t address;
  /* On success the sites at which the file has traps, and otherwise those that are refused. At most
   * 200 of each code object are listed, and all are counted in the total. */
  const hotswap_site *sites;
  size_t listed_sites;
  uint64_t total_sites;
} hotswap_result;

/* Rewrites a code object, or any container that the command takes. It never returns NULL. */
const hotswap_result *hotswap_rewrite(const void *input, size_t size, const hotswap_request *request);

/* Frees a result, with its texts and any new bytes. NULL is allowed. */
void hotswap_result_free(const hotswap_result *result);

/* The library's version, such as "0.1.0". */
const char *hotswap_version(void);

#ifdef __cplusplus
}
#endif

#endif
