/* The arguments of the kernels of RNN, GRU and LSTM. */
#ifndef IG_CUDA_KERNELS_RECURRENT_H
#define IG_CUDA_KERNELS_RECURRENT_H

enum { IG_PROJECT_INPUTS, IG_RECUR_IN_BLOCK, IG_RECUR_ONE_PHASE };

/* A GRU that applies its reset gate ahead of the recurrent product takes two phases for a step. */
enum { IG_RNN_CELL, IG_GRU_CELL, IG_TWO_PHASE_GRU_CELL, IG_LSTM_CELL };

enum {
    IG_PROJECTION_TILE = 32,
    IG_PROJECTION_THREADS = 256,
    IG_IN_BLOCK_THREADS = 512,
    IG_IN_BLOCK_LANES = 4, /* for each unit */
    IG_ONE_PHASE_THREADS = 128,
    IG_ONE_PHASE_UNITS = 4, /* in a block: a warp each */
    IG_STATE_VECTORS = 4    /* of `hidden` floats, for each sequence and direction */
};

/* Elements from one step, direction and sequence to the next. */
typedef struct ig_recurrent_strides {
    int64_t step, way, sequence;
} ig_recurrent_strides;

typedef struct ig_recurrent_arguments {
    const void *x, *w, *r, *bias, *initial_h, *initial_c, *peepholes;
    const int32_t *lengths;
    void *y, *last_h, *last_c;
    float *projected; /* X times W, plus its bias: [X's row][way][gate][unit] */
    float *states;    /* between launches: [way][sequence][IG_STATE_VECTORS][unit] */
    int64_t steps, batch, features, hidden, ways;
    ig_recurrent_strides projected_strides, y_strides, state_strides;
    int64_t phase; /* -1 sets up the states */
    float clip;
    int32_t reverses, couples_gates, has_vector_weights;
    ig_fault fault;
} ig_recurrent_arguments;

#endif
