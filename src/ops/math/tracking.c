/* Symbolic evaluation of integer and bool operators on small tensors. */
#include "ops/math/tracking.h"

#include "ops/math/binary.h"
#include "ops/math/stream.h"

/* Expressions saturate where tensors wrap, so arithmetic is followed only well inside the range. */
static bool is_modest(ig_dim d) {
    return !ig_dim_is_unknown(d) && d.value > -IG_MAX_ELEMENTS && d.value < IG_MAX_ELEMENTS;
}

static ig_dim if_modest(ig_dim d) {
    return is_modest(d) ? d : IG_DIM_UNKNOWN;
}

static bool is_tracked(ig_dtype dtype) {
    return dtype == IG_INT64 || dtype == IG_INT32 || dtype == IG_BOOL;
}

/* Reads an input, broadcast to the output's shape. False if it cannot be followed. */
static bool read_operand(const ig_shape_call *s, int input, const ig_tensor *shape, ig_dim *into) {
    const ig_fact *fact = s->in[input];
    ig_tensor own;
    if (!is_tracked(fact->type.dtype) || !ig_type_is_static(&fact->type, &own)) return false;
    ig_dim elements[IG_MAX_TRACKED];
    int count;
    ig_status status = ig_read_elements(fact, "operand", elements, IG_MAX_TRACKED, &count);
    ig_status_free(status);
    if (status) return false;
    ig_stream stream = ig_broadcast_stream(&own, shape, 0);
    for (int64_t i = 0; i < ig_count(shape); i++)
        into[i] = elements[ig_next_span(&stream, 1).first];
    return true;
}

static bool fits_int32(ig_symbols *symbols, ig_dim d) {
    return is_modest(d) && ig_assume_at_least(symbols, d, INT32_MIN) &&
           ig_assume_at_least(symbols, ig_dim_sub(ig_dim_of(INT32_MAX), d), 0);
}

static void set_elements(const ig_shape_call *s, const ig_dim *elements, int64_t count) {
    ig_dim *kept = IG_NEW(s->arena, ig_dim, count);
    for (int64_t i = 0; i < count; i++) {
        bool wraps = s->out[0].type.dtype == IG_INT32 && !fits_int32(s->symbols, elements[i]);
        kept[i] = wraps ? IG_DIM_UNKNOWN : elements[i];
    }
    s->out[0].elements = kept;
}

static bool output_shape(const ig_shape_call *s, ig_tensor *shape) {
    return is_tracked(s->out[0].type.dtype) && ig_type_is_static(&s->out[0].type, shape) &&
           ig_count(shape) <= IG_MAX_TRACKED;
}

/* ---- One element ---- */

static ig_dim negate(ig_dim a) {
    return ig_dim_sub(ig_dim_of(0), if_modest(a));
}

static ig_dim absolute(ig_dim a) {
    return ig_dim_at_least(a, 0) ? a : ig_dim_max(a, negate(a));
}

static ig_dim logical_not(ig_dim a) {
    return ig_dim_sub(ig_dim_of(1), a);
}

static ig_dim unchanged(ig_dim a) {
    return a;
}

static ig_dim less(ig_dim a, ig_dim b) {
    if (ig_dim_is_const(a) && ig_dim_is_const(b)) return ig_dim_of(a.value < b.value);
    ig_dim gap = ig_dim_sub(if_modest(b), if_modest(a));
    if (ig_dim_at_least(gap, 1)) return ig_dim_of(1);
    return ig_dim_at_most(gap, 0) ? ig_dim_of(0) : IG_DIM_UNKNOWN;
}

static ig_dim equal(ig_dim a, ig_dim b) {
    if (ig_dim_same(a, b)) return ig_dim_of(1);
    bool differ = ig_dim_is(less(a, b), 1) || ig_dim_is(less(b, a), 1);
    return differ ? ig_dim_of(0) : IG_DIM_UNKNOWN;
}

static ig_dim nonzero(ig_dim a) {
    return logical_not(equal(a, ig_dim_of(0)));
}

static ig_dim both(ig_dim a, ig_dim b) {
    return ig_dim_is(a, 0) || ig_dim_is(b, 0) ? ig_dim_of(0) : ig_dim_min(a, b);
}

/* Expressions round down and tensors toward zero, which agree when nothing is negative. */
static ig_dim quotient(ig_symbols *symbols, ig_dim a, ig_dim b) {
    if (!is_modest(a) || !is_modest(b) || ig_dim_is(b, 0)) return IG_DIM_UNKNOWN;
    if (ig_dim_is_const(a) && ig_dim_is_const(b)) return ig_dim_of(a.value / b.value);
    if (!ig_assume_at_least(symbols, b, 1) || !ig_assume_at_least(symbols, a, 0))
        return IG_DIM_UNKNOWN;
    return ig_dim_div(a, b);
}

static ig_dim remainder_of(const ig_shape_call *s, ig_dim a, ig_dim b) {
    ig_dim times = IG_DIM_UNKNOWN;
    if (ig_attr_int(s->node, "fmod"))
        times = quotient(s->symbols, a, b);
    else if (is_modest(a) && is_modest(b) && ig_assume_at_least(s->symbols, b, 1))
        times = ig_dim_div(a, b);
    return ig_dim_sub(a, ig_dim_mul(times, b));
}

static ig_dim combine(const ig_shape_call *s, ig_binary op, ig_dim a, ig_dim b) {
    switch (op) {
    case IG_B_ADD: return ig_dim_add(if_modest(a), if_modest(b));
    case IG_B_SUB: return ig_dim_sub(if_modest(a), if_modest(b));
    case IG_B_MUL: return if_modest(ig_dim_mul(if_modest(a), if_modest(b)));
    case IG_B_DIV: return quotient(s->symbols, a, b);
    case IG_B_MOD: return remainder_of(s, a, b);
    case IG_B_MIN: return ig_dim_min(a, b);
    case IG_B_MAX: return ig_dim_max(a, b);
    case IG_B_AND: return both(a, b);
    case IG_B_OR: return logical_not(both(logical_not(a), logical_not(b)));
    case IG_B_EQUAL: return equal(a, b);
    case IG_B_LESS: return less(a, b);
    case IG_B_LESS_EQUAL: return logical_not(less(b, a));
    case IG_B_GREATER: return less(b, a);
    case IG_B_GREATER_EQUAL: return logical_not(less(a, b));
    default: return IG_DIM_UNKNOWN;
    }
}

/* ---- The hooks ---- */

static void track_unary(const ig_shape_call *s, ig_dim (*apply)(ig_dim)) {
    ig_tensor shape;
    ig_dim elements[IG_MAX_TRACKED];
    if (!output_shape(s, &shape) || !read_operand(s, 0, &shape, elements)) return;
    for (int64_t i = 0; i < ig_count(&shape); i++) elements[i] = apply(elements[i]);
    set_elements(s, elements, ig_count(&shape));
}

void ig_track_abs(const ig_shape_call *s) {
    track_unary(s, absolute);
}

void ig_track_neg(const ig_shape_call *s) {
    track_unary(s, negate);
}

void ig_track_not(const ig_shape_call *s) {
    track_unary(s, logical_not);
}

void ig_track_cast(const ig_shape_call *s) {
    track_unary(s, s->out[0].type.dtype == IG_BOOL ? nonzero : unchanged);
}

void ig_track_where(const ig_shape_call *s) {
    ig_tensor shape;
    ig_dim chosen[IG_MAX_TRACKED], x[IG_MAX_TRACKED], y[IG_MAX_TRACKED];
    if (!output_shape(s, &shape) || !read_operand(s, 0, &shape, chosen) ||
        !read_operand(s, 1, &shape, x) || !read_operand(s, 2, &shape, y))
        return;
    for (int64_t i = 0; i < ig_count(&shape); i++) {
        if (ig_dim_is_const(chosen[i]))
            chosen[i] = chosen[i].value ? x[i] : y[i];
        else
            chosen[i] = ig_dim_same(x[i], y[i]) ? x[i] : IG_DIM_UNKNOWN;
    }
    set_elements(s, chosen, ig_count(&shape));
}

void ig_track_binary(const ig_shape_call *s) {
    ig_tensor shape;
    ig_dim a[IG_MAX_TRACKED], b[IG_MAX_TRACKED];
    if (!output_shape(s, &shape) || !read_operand(s, 0, &shape, a)) return;
    for (int k = 1; k < s->in_count; k++) {
        if (!read_operand(s, k, &shape, b)) return;
        for (int64_t i = 0; i < ig_count(&shape); i++)
            a[i] = combine(s, (ig_binary)s->node->op->variant, a[i], b[i]);
    }
    set_elements(s, a, ig_count(&shape));
}

static void track_total(const ig_shape_call *s, ig_binary op, ig_dim total) {
    ig_tensor shape, input;
    ig_dim elements[IG_MAX_TRACKED];
    if (!output_shape(s, &shape) || ig_count(&shape) != 1 ||
        !ig_type_is_static(&s->in[0]->type, &input) || !read_operand(s, 0, &input, elements))
        return;
    for (int64_t i = 0; i < ig_count(&input); i++) total = combine(s, op, total, elements[i]);
    set_elements(s, &total, 1);
}

void ig_track_sum(const ig_shape_call *s) {
    track_total(s, IG_B_ADD, ig_dim_of(0));
}

void ig_track_product(const ig_shape_call *s) {
    track_total(s, IG_B_MUL, ig_dim_of(1));
}
