/* NVIDIA's run-time compiler, from CUDA 11.2 to 13. */
#ifndef IG_CUDA_NVRTC_H
#define IG_CUDA_NVRTC_H

#include "base/arena.h"

typedef struct nvrtc_program *nvrtc_program;

/* Each returns 0 for success. */
typedef struct ig_nvrtc_calls {
    int (*version)(int *major, int *minor);
    int (*count_architectures)(int *count);
    int (*list_architectures)(int *versions);
    const char *(*error_text)(int result);
    int (*create)(nvrtc_program *program, const char *text, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*destroy)(nvrtc_program *program);
    int (*compile)(nvrtc_program program, int option_count, const char *const *options);
    int (*log_size)(nvrtc_program program, size_t *size);
    int (*log)(nvrtc_program program, char *log);
    int (*cubin_size)(nvrtc_program program, size_t *size);
    int (*cubin)(nvrtc_program program, char *cubin);
    int (*ptx_size)(nvrtc_program program, size_t *size);
    int (*ptx)(nvrtc_program program, char *ptx);
} ig_nvrtc_calls;

/* One copy of the library, as it compiles for one kind of card. */
typedef struct ig_nvrtc {
    int major, minor;
    int architecture;
    /* The card is newer than it knows, so it writes PTX for an older one, for the driver to
     * finish. */
    bool writes_ptx;
    ig_nvrtc_calls calls;
} ig_nvrtc;

/* Searches the files and folders in INGOT_NVRTC, which are separated by colons. An empty entry, or
 * none at all, stands for the loader's path, CUDA_HOME and /usr/local/cuda. The first copy that
 * knows the architecture wins, unless the driver is too old to load what it writes; a
 * `driver_version` of 0 is any. `*nvrtc` is set only on success. */
ig_status ig_find_nvrtc(int architecture, int driver_version, ig_nvrtc *nvrtc);

/* All that the result of compiling depends on, besides the text. */
const char *ig_nvrtc_settings(const ig_nvrtc *nvrtc, ig_arena *arena);
/* A failure's message holds the compiler's log. */
ig_status ig_nvrtc_compile(const ig_nvrtc *nvrtc, const char *text, ig_arena *arena,
                           ig_bytes *module);

#endif
