/* One time step of an LSTM, GRU or RNN, for some sequences and some of the hidden units.
 *
 * Units go in blocks of IG_LANES. A step has one stage, or two for a GRU that applies its reset
 * gate before the recurrent product. Each stage multiplies the state by a matrix, packed as
 * [block][depth][gate][lane], and then applies its gates. */
#ifndef IG_CPU_KERNELS_CELLS_H
#define IG_CPU_KERNELS_CELLS_H

#include "cpu/kernels/storage.h"

typedef enum ig_stage {
    IG_STAGE_LSTM,
    IG_STAGE_GRU,           /* with linear_before_reset */
    IG_STAGE_GRU_GATES,     /* without: update and reset, */
    IG_STAGE_GRU_CANDIDATE, /* and then the rest */
    IG_STAGE_RNN_TANH,
    IG_STAGE_RNN_RELU
} ig_stage;

enum { IG_CELL_ROWS = 24 }; /* the most sequences in one call, which reads the matrix once */

static inline int ig_stage_gates(ig_stage stage) {
    return stage < IG_STAGE_GRU_CANDIDATE ? 4 - (int)stage : 1;
}

/* The depth is padded with zeros to an even number. */
static inline int64_t ig_cell_depth(int64_t hidden) {
    return hidden + hidden % 2;
}

/* One sequence. All but `inputs` are padded with zeros to whole blocks. */
typedef struct ig_cell {
    const float *inputs; /* [gate][unit]: the biases and the input's share */
    const float *h;
    float *next_h;
    float *memory;  /* an LSTM's c; between a GRU's stages, its update gate */
    float *reset_h; /* between a GRU's stages */
} ig_cell;

typedef struct ig_cell_step {
    ig_stage stage;
    int64_t hidden;
    const char *matrix;
    ig_storage storage;          /* of the matrix: floats of any size */
    const float *candidate_bias; /* for IG_STAGE_GRU: the part that the reset gate scales */
    int64_t first_block, end_block;
    bool backward; /* the order of the blocks, which does not change the result */
    /* The batch is one sequence. That changes the order of the sums, which otherwise does not
     * depend on how calls divide the batch. */
    bool alone;
    int rows;
    const ig_cell *cells;
} ig_cell_step;

#define ig_step_cells IG_ISA(ig_step_cells)
void ig_step_cells(const ig_cell_step *step);

#endif
