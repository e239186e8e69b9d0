/* Sums, means and maxima over a run of neighbouring axes, global pools included. */
#include "cpu/kernels/fits.h"
#include "cpu/kernels/folds.h"
#include "cpu/loops.h"

enum { SUM, MEAN, MAX };       /* variant[0] */
enum { LISTED_AXES, SPATIAL }; /* variant[1] */

enum {
    SLAB_FLOATS = 8192,
    LEAST_SLAB = 64, /* positions along the reduced axes */
    BAND = 256       /* of the positions inside them */
};

/* [outer, length, inner] becomes [outer, slabs, inner]. Slabs depend on the shape alone. */
typedef struct pass {
    int64_t outer, length, inner;
    int64_t slab, slabs, bands;
    float scale;
    bool maximum;
    const float *in;
    float *out;
} pass;

/* False if they are not known, or not neighbours. */
static bool find_axes(const ig_tactic *tactic, const ig_node *node, int rank, int *first, int *end) {
    *first = tactic->variant[1] == SPATIAL ? 2 : 0;
    *end = rank;
    if (tactic->variant[1] == SPATIAL) return true;
    const ig_value *input = ig_input(node, 1);
    if (input && !input->fact.constant) return false;
    int64_t count = input ? ig_count(input->fact.constant) : 0;
    if (!count) return !ig_attr_int(node, "noop_with_empty_axes");
    uint32_t axes = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = ig_get_int(input->fact.constant, i);
        if (axis < -rank || axis >= rank) return false;
        axes |= 1U << ig_axis(axis, rank);
    }
    *first = __builtin_ctz(axes);
    *end = *first + __builtin_popcount(axes);
    return axes >> *end == 0;
}

static bool fits_reduce(const ig_tactic *tactic, const ig_node *node) {
    int first, end;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32)) &&
           find_axes(tactic, node, node->in[0]->fact.type.rank, &first, &end);
}

static void prepare_reduce(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    int first, end;
    find_axes(launch->tactic, launch->node, x->rank, &first, &end);
    pass *p = launch->state = IG_NEW(arena, pass, 1);
    p->outer = ig_count_between(x, 0, first);
    p->length = ig_count_between(x, first, end);
    p->inner = ig_count_from(x, end);
    /* Neither pass adds up more than about the root of the length. */
    int64_t root = (int64_t)sqrt((double)p->length);
    p->slab = p->inner == 1 ? SLAB_FLOATS : ig_max(LEAST_SLAB, root);
    p->slabs = ig_ceil_div(p->length, p->slab);
    p->bands = ig_ceil_div(p->inner, BAND);
    p->scale = launch->tactic->variant[0] == MEAN ? (float)(1 / (double)p->length) : 1;
    p->maximum = launch->tactic->variant[0] == MAX;
    if (p->slabs > 1) launch->scratch_bytes = (size_t)(p->outer * p->slabs * p->inner) * sizeof(float);
}

IG_INLINE void reduce_slab(const ig_fold fold, const pass *p, int64_t item) {
    int64_t band = item % p->bands * BAND;
    int64_t result = item / p->bands;
    int64_t start = result % p->slabs * p->slab;
    int64_t length = ig_min(p->slab, p->length - start);
    const float *in = p->in + (result / p->slabs * p->length + start) * p->inner + band;
    float *out = p->out + result * p->inner + band;
    if (p->inner == 1) {
        *out = ig_fold_run(fold, in, length, 0) * p->scale;
        return;
    }
    ig_runs runs = {.first = in, .outer = 1, .inner = length, .inner_stride = p->inner};
    ig_fold_across(fold, out, runs, ig_min(BAND, p->inner - band), p->scale);
}

static void reduce_slabs(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const pass *p = job;
    for (int64_t item = first; item < end; item++) {
        if (p->maximum) {
            reduce_slab(IG_FOLD_MAX_OR_NAN, p, item);
        } else {
            reduce_slab(IG_FOLD_SUM, p, item);
        }
    }
}

static void run_pass(const pass *p, int threads) {
    int64_t cost = ig_min(p->slab, p->length) * ig_min(BAND, p->inner);
    ig_parallel_ranges(threads, p->outer * p->slabs * p->bands, cost, reduce_slabs, p);
}

static ig_status run_reduce(const ig_launch *launch) {
    pass p = *(const pass *)launch->state;
    p.in = launch->in[0]->data;
    if (p.slabs > 1) {
        pass partial = p;
        partial.out = launch->scratch;
        partial.scale = 1;
        run_pass(&partial, launch->threads);
        p.in = partial.out;
        p.length = p.slab = p.slabs;
        p.slabs = 1;
    }
    p.out = launch->out[0]->data;
    run_pass(&p, launch->threads);
    return IG_OK;
}

#define REDUCTION(name_, op_, kind, axes)                                                          \
    {.name = (name_), .op = (op_), .variant = {kind, axes}, .fits = fits_reduce,                   \
     .prepare = prepare_reduce, .run = run_reduce}

const ig_tactic IG_ISA(ig_reduce_tactics)[] = {
    REDUCTION("reduce_sum", "ReduceSum", SUM, LISTED_AXES),
    REDUCTION("reduce_mean", "ReduceMean", MEAN, LISTED_AXES),
    REDUCTION("reduce_max", "ReduceMax", MAX, LISTED_AXES),
    REDUCTION("global_average_pool", "GlobalAveragePool", MEAN, SPATIAL),
    REDUCTION("global_max_pool", "GlobalMaxPool", MAX, SPATIAL),
    {0},
};
