/* Reductions over a run of neighbouring axes: sums, norms, extremes and where they are. */
#include "cpu/kernels/fits.h"
#include "cpu/kernels/folds.h"
#include "cpu/loops.h"

enum { FOLD, FINISH, AXES };   /* the variants */
enum { PLAIN, MEAN, ROOT };    /* FINISH */
enum { LISTED, SPATIAL, OWN }; /* AXES: from input 1, after the channels, or the attribute */

enum {
    SLAB_FLOATS = 8192,
    LEAST_SLAB = 64, /* positions along the reduced axes */
    BAND = 256,      /* of the positions inside them */
    ROW_COST = 16
};

/* [outer, length, inner] becomes [outer, slabs, inner]. Slabs depend on the shape alone. */
typedef struct pass {
    int64_t outer, length, inner;
    int64_t slab, slabs, bands;
    ig_fold fold;
    float divisor;
    bool root;
    const float *in;
    void *out;
} pass;

/* 0 if they are not known, or there are none. */
static uint32_t reduced_axes(const ig_tactic *tactic, const ig_node *node, int rank) {
    uint32_t all = (1U << rank) - 1;
    if (tactic->variant[AXES] == SPATIAL) return all & ~3U;
    if (tactic->variant[AXES] == OWN) return 1U << ig_axis(ig_attr_int(node, "axis"), rank);
    const ig_value *input = ig_input(node, 1);
    if (input && !input->fact.constant) return 0;
    int64_t count = input ? ig_count(input->fact.constant) : 0;
    if (!count) return ig_attr_int(node, "noop_with_empty_axes") ? 0 : all;
    uint32_t axes = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = ig_get_int(input->fact.constant, i);
        if (axis < -rank || axis >= rank) return 0;
        axes |= 1U << ig_axis(axis, rank);
    }
    return axes;
}

static bool fits_reduce(const ig_tactic *tactic, const ig_node *node) {
    int rank = node->in[0]->fact.type.rank;
    if (!ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32)) || rank < 1) return false;
    uint32_t axes = reduced_axes(tactic, node, rank);
    return axes && axes >> (__builtin_ctz(axes) + __builtin_popcount(axes)) == 0;
}

static void prepare_reduce(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    const int *variant = launch->tactic->variant;
    uint32_t axes = reduced_axes(launch->tactic, launch->node, x->rank);
    int first = __builtin_ctz(axes), end = first + __builtin_popcount(axes);
    pass *p = launch->state = IG_NEW(arena, pass, 1);
    p->outer = ig_count_between(x, 0, first);
    p->length = ig_count_between(x, first, end);
    p->inner = ig_count_from(x, end);
    /* Neither pass adds up more than about the root of the length. */
    p->slab = p->inner == 1 ? SLAB_FLOATS : ig_max(LEAST_SLAB, (int64_t)sqrt((double)p->length));
    if (variant[AXES] == OWN) p->slab = p->length;
    p->slabs = ig_ceil_div(p->length, p->slab);
    p->bands = ig_ceil_div(p->inner, BAND);
    p->fold = (ig_fold)variant[FOLD];
    p->divisor = variant[FINISH] == MEAN ? (float)p->length : 1;
    p->root = variant[FINISH] == ROOT;
    if (p->slabs > 1)
        launch->scratch_bytes = (size_t)(p->outer * p->slabs * p->inner) * sizeof(float);
}

static void run_pass(const pass *p, ig_range_fn run, int threads) {
    int64_t cost = ig_min(p->slab, p->length) * ig_min(BAND, p->inner) + ROW_COST;
    ig_parallel_ranges(threads, p->outer * p->slabs * p->bands, cost, run, p);
}

/* One slab of one band. */
typedef struct block {
    ig_runs runs;
    int64_t width, out;
} block;

static block block_at(const pass *p, int64_t item) {
    static const float zeros[BAND];
    int64_t band = item % p->bands * BAND, result = item / p->bands;
    int64_t start = result % p->slabs * p->slab;
    ig_runs runs = {.first = p->in + (result / p->slabs * p->length + start) * p->inner + band,
                    .outer = 1,
                    .inner = ig_min(p->slab, p->length - start),
                    .inner_stride = p->inner,
                    .centres = zeros};
    return (block){runs, ig_min(BAND, p->inner - band), result * p->inner + band};
}

/* ---- Values ---- */

IG_INLINE void fold_blocks(const ig_fold fold, const pass *p, int64_t first, int64_t end) {
    float *out = p->out;
    if (p->inner == 1 && p->slabs == 1) {
        for (int64_t row = first; row < end; row++) {
            float total = ig_fold_run(fold, p->in + row * p->length, p->length, 0) / p->divisor;
            out[row] = p->root ? sqrtf(total) : total;
        }
        return;
    }
    for (int64_t item = first; item < end; item++) {
        block b = block_at(p, item);
        if (p->inner == 1) {
            out[b.out] = ig_fold_run(fold, b.runs.first, b.runs.inner, 0);
            continue;
        }
        ig_fold_across(fold, out + b.out, b.runs, b.width, p->divisor);
        for (int64_t i = b.out; p->root && i < b.out + b.width; i++) out[i] = sqrtf(out[i]);
    }
}

static void reduce_blocks(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const pass p = *(const pass *)job;
    switch (p.fold) {
    case IG_FOLD_SUM: fold_blocks(IG_FOLD_SUM, &p, first, end); break;
    case IG_FOLD_SQUARES: fold_blocks(IG_FOLD_SQUARES, &p, first, end); break;
    case IG_FOLD_MIN_OR_NAN: fold_blocks(IG_FOLD_MIN_OR_NAN, &p, first, end); break;
    default: fold_blocks(IG_FOLD_MAX_OR_NAN, &p, first, end);
    }
}

static ig_status run_reduce(const ig_launch *launch) {
    pass p = *(const pass *)launch->state;
    p.in = launch->in[0]->data;
    if (p.slabs > 1) {
        pass partial = p;
        partial.out = launch->scratch;
        partial.divisor = 1;
        partial.root = false;
        run_pass(&partial, reduce_blocks, launch->threads);
        p.in = launch->scratch;
        p.length = p.slab = p.slabs;
        p.slabs = 1;
        p.fold = ig_fold_merge(p.fold);
    }
    p.out = launch->out[0]->data;
    run_pass(&p, reduce_blocks, launch->threads);
    return IG_OK;
}

/* ---- Positions: the extreme first, then a search for it. NaN beats every number. ---- */

static bool fits_position(const ig_tactic *tactic, const ig_node *node) {
    int rank = node->in[0]->fact.type.rank;
    int64_t axis = ig_attr_int(node, "axis");
    return axis >= -rank && axis < rank && !ig_attr_int(node, "select_last_index") &&
           fits_reduce(tactic, node);
}

IG_INLINE ig_ivec is_extreme(ig_vec v, ig_vec extreme) {
    return (v == extreme) | ig_is_nan(v);
}

/* The extreme is somewhere in the row, and so ahead of the zeros that pad its end. */
IG_INLINE int64_t find_in_row(const float *row, int64_t length, float extreme) {
    for (int64_t i = 0;; i += IG_LANES) {
        ig_ivec found = is_extreme(ig_load_upto(row + i, length - i), ig_splat(extreme));
        if (!ig_any(found)) continue;
        ig_vec lanes = ig_select(found, ig_to_float(-ig_lane_numbers()), ig_splat(-IG_LANES));
        return i - (int64_t)ig_max_lanes(lanes);
    }
}

/* Goes backward, so that the first match is the last to be kept. */
static void find_in_columns(int64_t *out, const float *in, ig_runs runs, ig_vec extremes,
                            int64_t lanes) {
    enum { PIECE = 1 << 20 }; /* positions within one are exact as floats */
    for (int64_t start = (runs.inner - 1) / PIECE * PIECE; start >= 0; start -= PIECE) {
        ig_vec found = ig_splat(-1);
        for (int64_t k = ig_min(PIECE, runs.inner - start) - 1; k >= 0; k--) {
            ig_vec v = ig_load_upto(in + (start + k) * runs.inner_stride, lanes);
            found = ig_select(is_extreme(v, extremes), ig_splat((float)k), found);
        }
        for (int i = 0; i < ig_min(lanes, IG_LANES); i++)
            if (found[i] >= 0) out[i] = start + (int64_t)found[i];
    }
}

IG_INLINE void locate_blocks(const ig_fold fold, const pass *p, int64_t first, int64_t end) {
    int64_t *out = p->out;
    for (int64_t item = first; item < end; item++) {
        if (p->inner == 1) {
            const float *row = p->in + item * p->length;
            out[item] = find_in_row(row, p->length, ig_fold_run(fold, row, p->length, 0));
            continue;
        }
        block b = block_at(p, item);
        float extremes[BAND];
        ig_fold_across(fold, extremes, b.runs, b.width, 1);
        for (int64_t i = 0; i < b.width; i += IG_LANES)
            find_in_columns(out + b.out + i, b.runs.first + i, b.runs,
                            ig_load_upto(extremes + i, b.width - i), b.width - i);
    }
}

static void position_blocks(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const pass p = *(const pass *)job;
    if (p.fold == IG_FOLD_MIN_OR_NAN) {
        locate_blocks(IG_FOLD_MIN_OR_NAN, &p, first, end);
    } else {
        locate_blocks(IG_FOLD_MAX_OR_NAN, &p, first, end);
    }
}

static ig_status run_position(const ig_launch *launch) {
    pass p = *(const pass *)launch->state;
    p.in = launch->in[0]->data;
    p.out = launch->out[0]->data;
    run_pass(&p, position_blocks, launch->threads);
    return IG_OK;
}

#define REDUCTION(name_, op_, fold, finish, axes)                                                  \
    {                                                                                              \
        .name = (name_), .op = (op_), .variant = {fold, finish, axes}, .fits = fits_reduce,        \
        .prepare = prepare_reduce, .run = run_reduce                                               \
    }
#define POSITION(name_, op_, fold)                                                                 \
    {                                                                                              \
        .name = (name_), .op = (op_), .variant = {fold, PLAIN, OWN}, .fits = fits_position,        \
        .prepare = prepare_reduce, .run = run_position                                             \
    }

const ig_tactic IG_ISA(ig_reduce_tactics)[] = {
    REDUCTION("reduce_sum", "ReduceSum", IG_FOLD_SUM, PLAIN, LISTED),
    REDUCTION("reduce_mean", "ReduceMean", IG_FOLD_SUM, MEAN, LISTED),
    REDUCTION("reduce_sum_square", "ReduceSumSquare", IG_FOLD_SQUARES, PLAIN, LISTED),
    REDUCTION("reduce_l2", "ReduceL2", IG_FOLD_SQUARES, ROOT, LISTED),
    REDUCTION("reduce_max", "ReduceMax", IG_FOLD_MAX_OR_NAN, PLAIN, LISTED),
    REDUCTION("reduce_min", "ReduceMin", IG_FOLD_MIN_OR_NAN, PLAIN, LISTED),
    REDUCTION("global_average_pool", "GlobalAveragePool", IG_FOLD_SUM, MEAN, SPATIAL),
    REDUCTION("global_max_pool", "GlobalMaxPool", IG_FOLD_MAX_OR_NAN, PLAIN, SPATIAL),
    POSITION("arg_max", "ArgMax", IG_FOLD_MAX_OR_NAN),
    POSITION("arg_min", "ArgMin", IG_FOLD_MIN_OR_NAN),
    {0},
};
