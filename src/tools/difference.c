/* Measures the difference between two values. */
#include "tools/difference.h"

#include "api/accuracy/gauge.h"
#include "runtime/engine.h"
#include "tools/compare.h"

#include <ingot/precision.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define LARGEST_FLOAT16 65504.0
/* A range has shrunk if it loses this share, or the tolerance if that is more. */
#define SHRINKAGE 0.05
/* A range below this share of the values' size is only their rounding. */
#define LEAST_RANGE 1e-4

static double element(const ig_tensor *t, int64_t index) {
    return t->dtype == IG_FLOAT32 ? ((const float *)t->data)[index] : ig_get(t, index);
}

static void extend(ig_range *range, double x) {
    if (!isfinite(x)) return;
    if (!(range->low <= x)) range->low = x;
    if (!(range->high >= x)) range->high = x;
}

/* A conversion to float16 may saturate instead. */
static bool overflows(double found, double expected) {
    return isinf(found) || (fabs(found) == LARGEST_FLOAT16 && fabs(expected) >= 0x1p16);
}

static void measure_floats(ig_difference *d, const ig_tensor *found, const ig_tensor *expected) {
    double lost = 0, energy = 0;
    for (int64_t i = 0, count = ig_count(expected); i < count; i++) {
        double got = element(found, i), want = element(expected, i);
        extend(&d->found, got);
        extend(&d->expected, want);
        if (isfinite(want)) energy += want * want;
        d->expected_nans += isnan(want) != 0;
        if (got == want || (isnan(got) && isnan(want))) continue;
        d->nans += isnan(got) != 0;
        d->overflows += overflows(got, want);
        double gap = isfinite(got) && isfinite(want) ? fabs(got - want) : INFINITY;
        lost += gap * gap;
        if (gap > d->largest) d->largest = gap;
    }
    if (lost > 0) d->error = d->overflows ? INFINITY : sqrt(lost / energy);
}

static void measure_integers(ig_difference *d, const ig_tensor *found, const ig_tensor *expected) {
    int64_t count = ig_count(expected), wrong = 0;
    for (int64_t i = 0; i < count; i++) {
        extend(&d->found, ig_get(found, i));
        extend(&d->expected, ig_get(expected, i));
        wrong += ig_get_int(found, i) != ig_get_int(expected, i);
        d->largest = fmax(d->largest, fabs(ig_get(found, i) - ig_get(expected, i)));
    }
    if (wrong) d->error = (double)wrong / (double)count;
}

static bool has_shrunk(const ig_difference *d, double tolerance) {
    double span = d->expected.high - d->expected.low;
    if (d->overflows || d->nans || !(span > LEAST_RANGE * fabs(d->expected.high))) return false;
    return d->found.high - d->found.low < span * (1 - fmax(SHRINKAGE, tolerance));
}

static void remark(ig_arena *arena, ig_difference *d, const char *text) {
    d->remarks = ig_format(arena, "%s%s%s", d->remarks, *d->remarks ? "; " : "", text);
}

static void describe_floats(ig_arena *arena, ig_difference *d, int64_t count) {
    if (d->overflows)
        remark(arena, d,
               ig_format(arena, "overflow in %" PRId64 " of %" PRId64 " elements, which reach %.6g",
                         d->overflows, count, fmax(-d->expected.low, d->expected.high)));
    if (d->nans)
        remark(arena, d,
               ig_format(arena, "NaN in %" PRId64 " of %" PRId64 " elements", d->nans, count));
    if (d->expected_nans)
        remark(arena, d,
               ig_format(arena, "%" PRId64 " of the %" PRId64 " expected elements are NaN",
                         d->expected_nans, count));
    if (d->shrunken)
        remark(arena, d,
               ig_format(arena, "the range has shrunk to [%.6g, %.6g] from [%.6g, %.6g]",
                         d->found.low, d->found.high, d->expected.low, d->expected.high));
}

static void apply_gauge(ig_arena *arena, ig_difference *d, const ig_port *port,
                        const ig_value *value, const ig_tensor *found, const ig_tensor *expected,
                        double tolerance) {
    if (!ig_is_float(found->dtype) || !ig_same_layout(found, expected) || !isfinite(d->error))
        return;
    ig_gauge *gauge = ig_new_gauge(arena, &port->type, value, &expected, 1);
    ig_reset_gauge(gauge);
    ig_feed_gauge(gauge, 0, found);
    ig_reading reading = ig_read_gauge(gauge);
    if (reading.error > tolerance && d->error <= tolerance)
        remark(arena, d, ig_format(arena, "the error is%s", reading.aspect));
    d->error = fmax(d->error, reading.error);
}

/* Floats or integers may be of two types, since an engine's outputs can be given another. */
static bool are_alike_numbers(const ig_tensor *found, const ig_tensor *expected) {
    ig_tensor like = *found;
    if ((ig_is_float(found->dtype) && ig_is_float(expected->dtype)) ||
        (ig_is_integer(found->dtype) && ig_is_integer(expected->dtype)))
        like.dtype = expected->dtype;
    return found->kind == IG_TENSOR && found->dtype != IG_STRING && ig_same_layout(&like, expected);
}

static void compare_others(ig_arena *arena, ig_difference *d, const ig_tensor *found,
                           const ig_tensor *expected, double tolerance) {
    char text[512];
    double worst = 0;
    ig_status status = ig_compare_values(found, expected, (ig_tolerance){tolerance, 0}, &worst);
    d->error = status ? INFINITY : worst * tolerance;
    if (!status) return;
    snprintf(text, sizeof text, "%s", ig_status_message(status));
    ig_status_free(status);
    remark(arena, d, text);
}

/* The floats that an output's steps stand for, if it is bound as int8. */
static const ig_tensor *unscaled(ig_arena *arena, const ig_port *port, const ig_tensor *t) {
    float scale = port ? ig_port_scale(port) : 0;
    if (scale == 0 || t->kind != IG_TENSOR || t->dtype != IG_INT8) return t;
    ig_tensor *floats = ig_new_tensor(arena, IG_FLOAT32, t->rank, t->dim);
    for (int64_t i = 0, count = ig_count(t); i < count; i++)
        ig_put(floats, i, scale * ig_get(t, i));
    return floats;
}

ig_difference ig_measure_difference(ig_arena *arena, const ig_port *port, const ig_value *value,
                                    const ig_tensor *found, const ig_tensor *expected,
                                    double tolerance) {
    found = unscaled(arena, port, found);
    expected = unscaled(arena, port, expected);
    ig_difference d = {.found = {NAN, NAN}, .expected = {NAN, NAN}, .remarks = ""};
    if (!are_alike_numbers(found, expected)) {
        compare_others(arena, &d, found, expected, tolerance);
    } else if (ig_is_float(ig_real_view(found).dtype)) {
        ig_tensor got = ig_real_view(found), want = ig_real_view(expected);
        measure_floats(&d, &got, &want);
        d.shrunken = has_shrunk(&d, tolerance);
        describe_floats(arena, &d, ig_count(&want));
        if (port) apply_gauge(arena, &d, port, value, found, expected, tolerance);
    } else {
        measure_integers(&d, found, expected);
        if (d.error > 0)
            remark(arena, &d, ig_format(arena, "%.3g%% of the elements differ", 100 * d.error));
    }
    d.diverges = !(d.error <= tolerance) || d.shrunken;
    return d;
}
