/* NVIDIA's run-time compiler, from CUDA 11.2 to 13. */
#ifndef IG_CUDA_NVRTC_H
#define IG_CUDA_NVRTC_H

#include "base/arena.h"

typedef struct nvrtc_program *nvrtc_program;
typedef unsigned nvrtc_result; /* 0 for success */

/* X(field, symbol, result, parameters) */
#define IG_NVRTC_SYMBOLS(X)                                                                        \
    X(version, nvrtcVersion, nvrtc_result, (int *, int *))                                         \
    X(count_architectures, nvrtcGetNumSupportedArchs, nvrtc_result, (int *))                       \
    X(list_architectures, nvrtcGetSupportedArchs, nvrtc_result, (int *))                           \
    X(error_text, nvrtcGetErrorString, const char *, (nvrtc_result))                               \
    X(create, nvrtcCreateProgram, nvrtc_result,                                                    \
      (nvrtc_program *, const char *, const char *, int, const char *const *,                      \
       const char *const *))                                                                       \
    X(destroy, nvrtcDestroyProgram, nvrtc_result, (nvrtc_program *))                               \
    X(compile, nvrtcCompileProgram, nvrtc_result, (nvrtc_program, int, const char *const *))       \
    X(log_size, nvrtcGetProgramLogSize, nvrtc_result, (nvrtc_program, size_t *))                   \
    X(log, nvrtcGetProgramLog, nvrtc_result, (nvrtc_program, char *))                              \
    X(cubin_size, nvrtcGetCUBINSize, nvrtc_result, (nvrtc_program, size_t *))                      \
    X(cubin, nvrtcGetCUBIN, nvrtc_result, (nvrtc_program, char *))                                 \
    X(ptx_size, nvrtcGetPTXSize, nvrtc_result, (nvrtc_program, size_t *))                          \
    X(ptx, nvrtcGetPTX, nvrtc_result, (nvrtc_program, char *))

#define IG_NVRTC_FIELD(field, symbol, result, parameters) result(*field) parameters;
typedef struct ig_nvrtc_calls {
    IG_NVRTC_SYMBOLS(IG_NVRTC_FIELD)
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

/* Searches the files and folders in INGOT_NVRTC, which are separated as in PATH. An empty entry, or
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
