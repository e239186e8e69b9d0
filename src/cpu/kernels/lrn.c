/* Local response normalization, with vectors along the pixels of a channel. */
#include "cpu/kernels/fits.h"
#include "cpu/kernels/vec_math.h"
#include "cpu/loops.h"

enum { POWER_COST = 8 }; /* in copied floats */

typedef struct lrn {
    int64_t channels, pixels, size;
    float weight, bias, beta;
} lrn;

/* The power is taken through a logarithm, so its base must be positive. */
static bool fits(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_float32(tactic, node) && ig_attr_float(node, "bias") > 0 &&
           ig_attr_float(node, "alpha") > 0 && ig_attr_float(node, "beta") > 0;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_node *node = launch->node;
    lrn *n = launch->state = IG_NEW(arena, lrn, 1);
    n->channels = launch->in[0]->dim[1];
    n->pixels = ig_count_from(launch->in[0], 2);
    n->size = ig_attr_int(node, "size");
    n->weight = ig_attr_float(node, "alpha") / (float)n->size;
    n->bias = ig_attr_float(node, "bias");
    n->beta = ig_attr_float(node, "beta");
}

/* base ^ -beta. Nearly every model has a beta of 3/4. */
IG_INLINE ig_vec inverse_power(ig_vec base, float beta) {
    if (beta != 0.75F) return ig_vexp(ig_vlog(base) * -beta);
    ig_vec root = ig_vsqrt(base);
    return 1 / (root * ig_vsqrt(root));
}

static void normalize_planes(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const lrn n = *(const lrn *)launch->state;
    for (int64_t plane = first; plane < end; plane++) {
        const float *in = (const float *)launch->in[0]->data + plane * n.pixels;
        float *out = (float *)launch->out[0]->data + plane * n.pixels;
        int64_t channel = plane % n.channels, below = ig_min(channel, (n.size - 1) / 2);
        int64_t above = ig_min(n.channels - 1 - channel, n.size / 2);
        for (int64_t i = 0; i < n.pixels; i += IG_LANES) {
            int64_t rest = n.pixels - i;
            ig_vec squares = ig_zero();
            for (int64_t c = -below; c <= above; c++) {
                ig_vec v = ig_load_upto(in + c * n.pixels + i, rest);
                squares = ig_fma(v, v, squares);
            }
            ig_vec factor = inverse_power(squares * n.weight + n.bias, n.beta);
            ig_store_upto(out + i, ig_load_upto(in + i, rest) * factor, rest);
        }
    }
}

static ig_status run(const ig_launch *launch) {
    const lrn *n = launch->state;
    ig_parallel_ranges(launch->threads, launch->in[0]->dim[0] * n->channels, n->pixels * POWER_COST,
                       normalize_planes, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_lrn_tactics)[] = {
    {.name = "lrn", .op = "LRN", .fits = fits, .prepare = prepare, .run = run},
    {0},
};
