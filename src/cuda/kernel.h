/* What a GPU tactic is written with.
 *
 * Kernels are CUDA C in src/cuda/kernels/NAME.cu, whose text the build embeds as ig_cuda_NAME. A
 * tactic's `source` joins such texts with the #defines and generated code that fit them to one
 * layer. They include no header: prelude.cu comes ahead of them all. Each source is compiled in a
 * namespace of its own, and the macros that it defines end with it.
 *
 * A source has up to IG_MAX_KERNELS kernels, numbered from 0, each of which takes one struct:
 *
 *     IG_KERNEL(0, 256)(const copy_arguments a) { ... }     // at most 256 threads a block
 *
 * The struct is declared in src/cuda/kernels/NAME.h, which is both included by the tactic and
 * embedded, as ig_cuda_NAME_h. It may use int32_t, int64_t and their kin, and has no #include.
 * Code that several kernels share goes in NAME.cuh, which is embedded as ig_cuda_NAME_cuh. */
#ifndef IG_CUDA_KERNEL_H
#define IG_CUDA_KERNEL_H

#include "backend/device.h"
#include "cuda/kernels/prelude.h"
#include "embedded_kernels.h"

enum { IG_MAX_KERNELS = 5 };

/* ---- Writing source ---- */

/* Starts as {.arena = arena}. */
typedef struct ig_source {
    ig_arena *arena;
    IG_LIST(char) text;
} ig_source;

/* Never pass it a name, or any other text, from the model. */
void ig_emit(ig_source *source, const char *format, ...) IG_PRINTF(2, 3);
/* An embedded file, as it is. */
void ig_emit_text(ig_source *source, const char *text);
void ig_define(ig_source *source, const char *macro, int64_t value);
/* Emits `__device__ float name(const float *in)`: the node's program, or in[0] if it has none. */
void ig_emit_program(ig_source *source, const char *name, const ig_node *node);
/* The same with a second parameter, `const float (*roundings)[2]`, which stands in for the
 * constants of each Quantize and Dequantize. The other function gives them, by instruction. */
void ig_emit_rounding_program(ig_source *source, const char *name, const ig_node *node);
void ig_get_roundings(const ig_node *node, float (*roundings)[2]);
const char *ig_source_text(ig_source *source);

/* The type that stores an element: "float", "half", "bfloat16", "double", "int64_t", "uint8_t"
 * for a bool... NULL for a type that kernels do not handle. The prelude's half and bfloat16 are
 * two-byte structs that convert to and from float, implicitly. */
const char *ig_cuda_type(ig_dtype dtype);
/* An expression with exactly this value, NaN and infinities included. */
const char *ig_cuda_float(ig_arena *arena, float value);

/* ---- Launching ---- */

typedef struct ig_grid {
    int64_t blocks[3]; /* 0 counts as 1; past the card's limits is an error */
    int threads;
    size_t shared_bytes; /* dynamic, and opted into where it is more than 48 KiB */
} ig_grid;

ig_status ig_cuda_launch(const ig_launch *launch, int kernel, ig_grid grid, const void *arguments,
                         size_t size);
/* The most shared memory that a block can have on this target. */
size_t ig_cuda_shared_limit(const ig_backend *backend);

/* A kernel that meets bad data calls the prelude's report_fault(a.fault, IG_FAULT_..., value) and
 * goes on without touching memory that it should not. The next `synchronize` fails with it. */
ig_fault ig_cuda_fault(const ig_launch *launch);
/* Waits for the launch's stream. It fails if a kernel has met bad data, but leaves that for
 * `synchronize` to report too, which knows whose kernel it was. */
ig_status ig_cuda_await(const ig_launch *launch);

/* The prelude's divide(n, d) is n / d by a multiply and a shift, for 0 <= n < 2^31. */
ig_divisor ig_cuda_divisor(int64_t value);

#endif
