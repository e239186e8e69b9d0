/* The two ends that every tactic for QConv and QMatMul shares: getting the input as codes, and
 * turning exact sums into the output. */
#ifndef IG_CPU_KERNELS_INT8_LAYER_H
#define IG_CPU_KERNELS_INT8_LAYER_H

#include "cpu/kernels/int8/codes.h"
#include "cpu/kernels/patches.h"

/* Parts of a tactic's row. */
#define IG_QLAYER_TACTIC(name_, op_)                                                               \
    .name = (name_), .op = (op_), .domain = IG_INGOT_DOMAIN, .strided_inputs = ~IG_INPUT(1),       \
    .strided_outputs = IG_ALL_PORTS, IG_PACKS_WEIGHTS(packed_bytes, pack), .fits = fits,           \
    .cost = cost, .prepare = prepare, .run = run

typedef enum ig_qepilogue {
    IG_REQUANTIZE,  /* the steps of an ig_requantization */
    IG_FLOAT_STEPS, /* that of a float32 layer */
    IG_INTERPRET
} ig_qepilogue;

typedef struct ig_qlayer {
    ig_layer_coding coding;
    size_t codes_at, codings_at; /* in the scratch, if the layer quantizes its own input */
    ig_qepilogue form;
    ig_epilogue epilogue;
    const ig_program *program;
    /* For IG_REQUANTIZE: sum * factor + offset + addend * addend_factor is rounded. The arrays have
     * a vector of codes to spare. An addend is an input of the node, or 0. */
    const float *factors, *offsets;
    float addend_factor;
    ig_rounding rounding;
    int addend, late_addend;
    ig_code_sum late_sum;
} ig_qlayer;

/* Whether the weights and bias are constant and not empty, and a convolution has an ig_geometry. */
static inline bool ig_fits_qlayer(const ig_node *node) {
    const ig_tensor *w = node->in[1]->fact.constant;
    const ig_value *bias = ig_input(node, 2);
    if (!w || ig_count(w) == 0 || (bias && !bias->fact.constant)) return false;
    return ig_is_fused_op(node, "QMatMul") ||
           (w->rank >= 3 && w->rank <= IG_AXES + 2 && node->in[0]->fact.type.rank == w->rank);
}

#define ig_prepare_qlayer IG_ISA(ig_prepare_qlayer)
ig_qlayer ig_prepare_qlayer(ig_launch *launch, ig_arena *arena);

/* Between the rows of ig_qrun's codes. */
static inline int64_t ig_code_stride(const ig_launch *launch) {
    const ig_tensor *x = launch->in[0];
    return x->dtype == IG_UINT8 ? ig_row_stride(x) : x->dim[x->rank - 1];
}

/* One run of a layer. */
typedef struct ig_qrun {
    ig_job job;
    const ig_qlayer *layer;
    const uint8_t *codes;
    int64_t readable;         /* bytes from `codes` on, if nothing lies between its rows; else 0 */
    const ig_coding *codings; /* one for each row with IG_DYNAMIC_ROWS, and otherwise one */
} ig_qrun;

/* Quantizes the input if need be, and runs the tasks with an ig_qrun as their argument. */
#define ig_run_qlayer IG_ISA(ig_run_qlayer)
void ig_run_qlayer(const ig_launch *launch, const ig_qlayer *layer, int threads, int64_t count,
                   ig_task_fn task);

/* Sums for part of the output. Their rows must be readable in whole vectors of codes, that is to a
 * multiple of IG_BYTE_LANES columns. */
typedef struct ig_sum_block {
    void *data;
    bool holds_floats; /* and not int32 */
    int64_t stride;
    int64_t row, column, rows, columns;
} ig_sum_block;

/* Writes that part of the output, and spoils the sums. */
#define ig_finish_sums IG_ISA(ig_finish_sums)
void ig_finish_sums(const ig_qrun *run, const ig_sum_block *sums);

enum {
    IG_FINISH_CYCLES = 3,   /* about, for a vector of sums */
    IG_WORTHWHILE_ROWS = 60 /* of the output for each thread; with fewer, they share out columns */
};

#endif
