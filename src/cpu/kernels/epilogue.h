/* The program that follows a convolution or a product.
 *
 * Most have the form activation(result + addend) + late addend, with any part missing. A kernel
 * can do the addend and a clamp itself and leave the rest to ig_finish_tile, or leave everything to
 * ig_apply_epilogue. Any other program is interpreted by those two, and has no addend and no clamp.
 *
 * Rows and columns are the output's: a column is a position on its last axis. */
#ifndef IG_CPU_KERNELS_EPILOGUE_H
#define IG_CPU_KERNELS_EPILOGUE_H

#include "backend/backend.h"
#include "cpu/kernels/evaluate.h"

/* An input that the program reads. Its data may move between runs. */
typedef struct ig_extra {
    const ig_tensor *tensor; /* NULL if there is none */
    int64_t row_stride;      /* 0 for a vector */
} ig_extra;

typedef struct ig_epilogue {
    ig_extra addend, late_addend;
    ig_opcode activation; /* one of IG_ACTIVATIONS, or IG_P_INPUT for none */
    float alpha, beta;
    bool clamp;      /* the activation is IG_P_CLIP, from alpha to beta; so is a Relu */
    bool unfinished; /* something remains after the addend and the clamp */
    /* NULL if the program has the common form. */
    const ig_program *program;
    ig_extra extras[IG_MAX_OPERANDS]; /* by the program's input numbers */
} ig_epilogue;

/* For `prepare`. The node need not have a program. */
#define ig_prepare_epilogue IG_ISA(ig_prepare_epilogue)
ig_epilogue ig_prepare_epilogue(const ig_launch *launch, ig_arena *arena);

/* The extra's element at a position of the output, or NULL if there is no such extra. */
static inline const float *ig_extra_at(const ig_extra *extra, int64_t row, int64_t column) {
    if (!extra->tensor) return NULL;
    return (const float *)extra->tensor->data + row * extra->row_stride + column;
}

/* A block of results, to be changed in place. `data` points at its first element, which stands
 * for the output's at `row` and `column`; `stride` is in floats. */
typedef struct ig_tile {
    float *data;
    int64_t stride;
    int64_t row, column, rows, columns;
} ig_tile;

/* What follows the addend and the clamp. */
#define ig_finish_tile IG_ISA(ig_finish_tile)
void ig_finish_tile(const ig_epilogue *e, ig_tile tile);
/* All of it. */
#define ig_apply_epilogue IG_ISA(ig_apply_epilogue)
void ig_apply_epilogue(const ig_epilogue *e, ig_tile tile);

#endif
