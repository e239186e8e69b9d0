/* Folding a Pad of zeros into the window that reads it, in either layout. */
#include "passes/rules.h"

#include <math.h>

typedef struct padding {
    ig_value *x;
    int spatial, first_spatial;
    int64_t pads[2 * IG_MAX_RANK]; /* as a window's: every beginning, then every end */
} padding;

static bool pads_with_zeros(const ig_node *pad) {
    double fill = 0;
    if (ig_input(pad, 2) && !ig_constant_scalar(pad->in[2], &fill)) return false;
    return fill == 0 && !signbit(fill) && ig_attr_is(pad, "mode", "constant");
}

/* Matches a Pad that only adds, and only along the window's axes. */
static bool match_padding(const ig_node *window, padding *m) {
    const ig_node *pad = ig_made_by(window->in[0], "Pad");
    if (!pad || !ig_is_float32(pad->in[0]) || !pads_with_zeros(pad)) return false;
    int rank = ig_rank_of(pad->in[0]), count;
    int64_t given[2 * IG_MAX_RANK];
    ig_axes axes;
    if (rank < 3 || !ig_constant_axes(ig_input(pad, 3), rank, rank, &axes)) return false;
    if (!ig_constant_ints(pad->in[1], given, 2 * IG_MAX_RANK, &count)) return false;
    bool channels_last = ig_is_fused_op(window, window->op->name);
    *m = (padding){.x = pad->in[0], .spatial = rank - 2, .first_spatial = channels_last ? 1 : 2};
    for (int i = 0; i < count; i++) {
        int axis = axes.axis[i % axes.count] - m->first_spatial;
        if (given[i] == 0) continue;
        if (given[i] < 0 || axis < 0 || axis >= m->spatial) return false;
        m->pads[i / axes.count * m->spatial + axis] = given[i];
    }
    return ig_attr_is(window, "auto_pad", "NOTSET") || ig_attr_is(window, "auto_pad", "VALID");
}

/* Returns whether the window had any. */
static bool add_own_pads(const ig_node *window, padding *m) {
    if (!ig_attr_is(window, "auto_pad", "NOTSET")) return false;
    ig_ints own = ig_attr_ints(window, "pads");
    bool any = false;
    for (int i = 0; i < 2 * m->spatial && (size_t)i < own.count; i++) {
        m->pads[i] = ig_saturating_add(m->pads[i], own.items[i]);
        any |= own.items[i] != 0;
    }
    return any;
}

static ig_node *pad_window(ig_patch *p, const ig_node *window, const padding *m) {
    ig_node *padded = ig_patch_copy(p, window);
    ig_set_input(padded, 0, m->x);
    ig_remove_attr(padded, "auto_pad");
    ig_set_ints(padded, "pads", m->pads, 2 * (size_t)m->spatial);
    return padded;
}

static void pad_convolution(ig_patch *p, ig_node *conv) {
    padding m;
    if (!match_padding(conv, &m)) return;
    add_own_pads(conv, &m);
    ig_patch_replace(p, conv->out[0], ig_patch_infer(p, pad_window(p, conv, &m)));
}

/* Whether the pool would place the same windows, each over some of the input. */
static bool keeps_windows(const ig_patch *p, const ig_node *pool, const padding *m) {
    ig_ints kernel = ig_attr_ints(pool, "kernel_shape");
    if (ig_attr_int(pool, "ceil_mode") || kernel.count != (size_t)m->spatial) return false;
    if (!ig_attr_is_all(pool, "dilations", 1)) return false;
    for (int i = 0; i < m->spatial; i++) {
        if (ig_max(m->pads[i], m->pads[m->spatial + i]) >= kernel.items[i]) return false;
        if (!ig_assume_at_least(p->graph->symbols, ig_dim_at(m->x, m->first_spatial + i), 1))
            return false;
    }
    return true;
}

/* The zeros count in the average, so the pool's own padding must too. */
static void pad_average_pool(ig_patch *p, ig_node *pool) {
    padding m;
    if (!match_padding(pool, &m)) return;
    if (add_own_pads(pool, &m) && !ig_attr_int(pool, "count_include_pad")) return;
    if (!keeps_windows(p, pool, &m)) return;
    ig_node *padded = pad_window(p, pool, &m);
    ig_set_int(padded, "count_include_pad", 1);
    ig_patch_replace(p, pool->out[0], ig_patch_infer(p, padded));
}

/* The zeros compete for the maximum, and can be left out only if nothing is below them. */
static void pad_max_pool(ig_patch *p, ig_node *pool) {
    padding m;
    if (!ig_has_one_result(pool) || !match_padding(pool, &m) || !ig_made_by(m.x, "Relu")) return;
    add_own_pads(pool, &m);
    if (keeps_windows(p, pool, &m))
        ig_patch_replace(p, pool->out[0], ig_patch_infer(p, pad_window(p, pool, &m)));
}

const ig_rule ig_padding_rules[] = {
    {"padded-convolution", "Conv ingot.Conv", pad_convolution},
    {"padded-average-pool", "AveragePool ingot.AveragePool", pad_average_pool},
    {"padded-max-pool", "MaxPool ingot.MaxPool", pad_max_pool},
    {0},
};
