/* Running totals along an axis: CumSum, CumProd and LogCumSumExp. */
#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"

typedef struct scan {
    bool multiplies, exclusive, reverse;
    uint32_t axes;
} scan;

enum { CUM_SUM, CUM_PROD };

static ig_status cumulative_shape(const ig_shape_call *s) {
    ig_dim axis;
    int resolved;
    IG_TRY(ig_read_single(s->in[1], "input axis", INT64_MIN, &axis));
    if (ig_dim_is_const(axis)) IG_TRY(ig_resolve_axis(axis.value, s->in[0]->type.rank, &resolved));
    return ig_shape_like_input(s);
}

static void scan_reals(const ig_call *c, scan how) {
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], how.axes);
    while (ig_next_line(&lines)) {
        double total = how.multiplies;
        for (int64_t i = 0; i < lines.length; i++) {
            double *x = &lines.values[how.reverse ? lines.length - 1 - i : i], before = total;
            total = how.multiplies ? total * *x : total + *x;
            *x = how.exclusive ? before : total;
        }
    }
}

static void scan_integers(const ig_call *c, scan how) {
    int64_t end = ig_count(c->in[0]), length = end ? ig_line_length(c->in[0], how.axes) : 0;
    int64_t *values = IG_NEW(c->scratch, int64_t, length);
    ig_stream in = ig_line_stream(c->in[0], how.axes), out = ig_line_stream(c->out[0], how.axes);
    for (int64_t first = 0; first < end; first += length) {
        ig_read_integers(&in, values, length);
        int64_t total = how.multiplies;
        for (int64_t i = 0; i < length; i++) {
            int64_t *x = &values[how.reverse ? length - 1 - i : i], before = total;
            total = how.multiplies ? ig_wrapping_mul(total, *x) : ig_wrapping_add(total, *x);
            *x = how.exclusive ? before : total;
        }
        ig_write_integers(&out, values, length);
    }
}

static ig_status cumulative_reference(const ig_call *c) {
    /* The axis does not affect the shape, so its value may reach the kernel unchecked. */
    scan how = {.multiplies = c->node->op->variant == CUM_PROD,
                .exclusive = ig_attr_int(c->node, "exclusive"),
                .reverse = ig_attr_int(c->node, "reverse")};
    IG_TRY(ig_add_axis(ig_get_int(c->in[1], 0), c->in[0]->rank, &how.axes));
    if (ig_is_float(c->in[0]->dtype))
        scan_reals(c, how);
    else
        scan_integers(c, how);
    return IG_OK;
}

static double log_add_exp(double a, double b) {
    double larger = ig_real_max(a, b);
    return isfinite(larger) ? larger + log1p(exp(-fabs(a - b))) : larger;
}

static ig_status log_cum_sum_exp_reference(const ig_call *c) {
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], 1u << ig_own_axis(c));
    while (ig_next_line(&lines))
        for (int64_t i = 1; i < lines.length; i++)
            lines.values[i] = log_add_exp(lines.values[i - 1], lines.values[i]);
    return IG_OK;
}

#define CUMULATIVE(name_, since_, which)                                                           \
    .name = (name_), .since = (since_), .inputs = "T i", .T = IG_FLOATS | IG_WIDE_INTEGERS,        \
    .attrs = IG_ATTRS(IG_INT("exclusive", 0), IG_INT("reverse", 0)), .variant = (which),           \
    .shape = cumulative_shape, .reference = cumulative_reference

const ig_op ig_cumulative_ops[] = {
    {CUMULATIVE("CumSum", 11, CUM_SUM)},
    {CUMULATIVE("CumProd", 26, CUM_PROD)},
    {.name = "LogCumSumExp",
     .since = 29,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("axis", 0)),
     .shape = ig_shape_along_axis,
     .reference = log_cum_sum_exp_reference},
    {0},
};
