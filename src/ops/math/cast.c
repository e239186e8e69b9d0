/* Changing element types: Cast, CastLike and BitCast. */
#include "base/truncate.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"
#include "ops/math/tracking.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAST_TYPES (IG_ALL_TYPES & ~IG_COMPLEXES)
#define BIT_CAST_TYPES (IG_ALL_TYPES & ~IG_ONLY(IG_STRING))

enum { NUMBER_TEXT_SIZE = 40, QUOTED_TEXT_LIMIT = 40, DOUBLE_DIGITS = 17 };

typedef enum rounding { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } rounding;

/* Where the results go, and what the float8 types do with those that they cannot hold. */
typedef struct target {
    ig_tensor *tensor;
    bool saturate;
    rounding rounding;
} target;

static target target_of(const ig_call *c) {
    target to = {c->out[0], ig_attr_int(c->node, "saturate") != 0, ROUND_UP};
    if (ig_attr_is(c->node, "round_mode", "down")) to.rounding = ROUND_DOWN;
    if (ig_attr_is(c->node, "round_mode", "nearest")) to.rounding = ROUND_NEAREST;
    return to;
}

static double round_to_power_of_two(double value, rounding mode) {
    if (mode == ROUND_NEAREST || value == 0 || !isfinite(value)) return value;
    int exponent;
    bool exact = frexp(fabs(value), &exponent) == 0.5;
    return ldexp(1, exact || mode == ROUND_DOWN ? exponent - 1 : exponent);
}

/* ONNX leaves a real that is out of range undefined. For these types its reference gives 0. */
static int64_t narrow_integer(ig_dtype dtype, double value) {
    bool fits = value > (double)ig_lowest_integer(dtype) - 1 &&
                value < (double)ig_highest_integer(dtype) + 1;
    return fits ? (int64_t)value : 0;
}

static void store_truncated(ig_stream *out, const double *values, int count) {
    ig_dtype dtype = out->tensor.dtype;
    bool narrow = ig_dtype_in(dtype, IG_NARROW_INTEGERS);
    int64_t whole[IG_RUN];
    for (int i = 0; i < count; i++)
        whole[i] = narrow ? narrow_integer(dtype, values[i]) : ig_real_to_integer(values[i], dtype);
    ig_write_integers(out, whole, count);
}

static void store_reals(const target *to, int64_t first, const double *values, int count) {
    ig_dtype dtype = to->tensor->dtype;
    ig_stream out = ig_broadcast_stream(to->tensor, to->tensor, first);
    if (ig_is_integer(dtype)) {
        store_truncated(&out, values, count);
    } else if (ig_dtype_in(dtype, IG_NARROW_FLOATS)) {
        for (int i = 0; i < count; i++) {
            double value = values[i];
            if (dtype == IG_FLOAT8E8M0) value = round_to_power_of_two(value, to->rounding);
            ig_put_bits(to->tensor, first + i, ig_encode_float(dtype, value, to->saturate));
        }
    } else {
        ig_write_reals(&out, values, count);
    }
}

/* A double that rounds to any narrower float as the integer itself would: the bits that do not
 * fit leave a mark in the last one that does. */
static double with_sticky_bit(ig_dtype dtype, int64_t value) {
    const uint64_t spare = (1 << 11) - 1;
    uint64_t magnitude = (uint64_t)ig_wrapping_abs(dtype, value);
    if (magnitude >> 53 && magnitude & spare) magnitude = (magnitude & ~spare) | (spare + 1);
    return ig_integer_less(dtype, value, 0) ? -(double)magnitude : (double)magnitude;
}

static void cast_numbers(const ig_tensor *from, const target *to) {
    ig_dtype dtype = to->tensor->dtype;
    ig_stream in = ig_flat_stream(from), out = ig_flat_stream(to->tensor);
    bool exact = !ig_is_float(from->dtype) && !ig_is_float(dtype);
    bool rounds_twice =
        (from->dtype == IG_INT64 || from->dtype == IG_UINT64) && dtype != IG_FLOAT64;
    for (int64_t first = 0, end = ig_count(from); first < end; first += IG_RUN) {
        int count = ig_run_length(first, end);
        int64_t integers[IG_RUN];
        double reals[IG_RUN];
        if (exact) {
            ig_read_integers(&in, integers, count);
            ig_write_integers(&out, integers, count);
            continue;
        }
        if (rounds_twice) {
            ig_read_integers(&in, integers, count);
            for (int i = 0; i < count; i++) reals[i] = with_sticky_bit(from->dtype, integers[i]);
        } else {
            ig_read_reals(&in, reals, count);
        }
        store_reals(to, first, reals, count);
    }
}

/* ---- Text ---- */

/* The C library follows the host program's locale, and ONNX's text always has a dot. */
static void swap_decimal_point(char *text) {
    char local = localeconv()->decimal_point[0];
    for (; *text; text++) {
        if (*text == '.')
            *text = local;
        else if (*text == local)
            *text = '.';
    }
}

/* As few digits as read back to the same value. */
static const char *real_text(ig_dtype dtype, double value, char *text) {
    if (isnan(value)) return "NaN";
    if (isinf(value)) return value < 0 ? "-INF" : "INF";
    for (int digits = dtype == IG_FLOAT64 ? 15 : 7; digits <= DOUBLE_DIGITS; digits++) {
        snprintf(text, NUMBER_TEXT_SIZE, "%.*g", digits, value);
        if (ig_round_to(dtype, strtod(text, NULL)) == value) break;
    }
    swap_decimal_point(text);
    return text;
}

static void cast_to_text(const ig_call *c) {
    const ig_tensor *from = c->in[0];
    ig_string *out = c->out[0]->data;
    for (int64_t i = 0, end = ig_count(from); i < end; i++) {
        char buffer[NUMBER_TEXT_SIZE];
        const char *text = buffer;
        if (ig_is_float(from->dtype))
            text = real_text(from->dtype, ig_get(from, i), buffer);
        else if (from->dtype == IG_UINT64)
            snprintf(buffer, sizeof buffer, "%" PRIu64, ig_get_bits(from, i));
        else
            snprintf(buffer, sizeof buffer, "%" PRId64, ig_get_int(from, i));
        out[i] = (ig_string){ig_text(c->lasting, text, strlen(text)), strlen(text)};
    }
}

static bool parsed_whole(const char *text, const char *stop, size_t size) {
    if (stop == text) return false;
    while (isspace((unsigned char)*stop)) stop++;
    return stop == text + size;
}

static ig_status parse_number(ig_arena *scratch, ig_string string, const target *to,
                              int64_t index) {
    char *text = ig_text(scratch, string.data, string.size), *stop;
    if (ig_is_integer(to->tensor->dtype)) {
        /* This reads a minus sign too, and gives the two's complement. */
        uint64_t whole = strtoull(text, &stop, 10);
        if (parsed_whole(text, stop, string.size)) {
            ig_put_int(to->tensor, index, (int64_t)whole);
            return IG_OK;
        }
    }
    swap_decimal_point(text);
    double value = strtod(text, &stop);
    if (!parsed_whole(text, stop, string.size)) {
        swap_decimal_point(text);
        return IG_INVALID("element %" PRId64 " is '%.*s', expected a number", index,
                          QUOTED_TEXT_LIMIT, text);
    }
    store_reals(to, index, &value, 1);
    return IG_OK;
}

/* ---- The operators ---- */

static ig_status cast_reference(const ig_call *c) {
    const ig_tensor *from = c->in[0];
    target to = target_of(c);
    if (from->dtype == to.tensor->dtype) {
        ig_copy_tensor(to.tensor, from);
    } else if (to.tensor->dtype == IG_STRING) {
        cast_to_text(c);
    } else if (from->dtype == IG_STRING) {
        const ig_string *strings = from->data;
        for (int64_t i = 0, end = ig_count(from); i < end; i++)
            IG_TRY(parse_number(c->scratch, strings[i], &to, i));
    } else {
        cast_numbers(from, &to);
    }
    return IG_OK;
}

static ig_status retyped_shape(const ig_shape_call *s, ig_dtypes allowed) {
    ig_dtype *dtype = &s->out[0].type.dtype;
    IG_TRY(ig_shape_like_input(s));
    IG_TRY(ig_dtype_attribute(s->node, "to", allowed, IG_UNDEFINED, dtype));
    if (*dtype == IG_UNDEFINED)
        return IG_INVALID("attribute 'to' is 0, which is not an element type");
    return IG_OK;
}

static ig_status cast_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_choice(s->node, "round_mode", IG_CHOICES("up", "down", "nearest")));
    return retyped_shape(s, CAST_TYPES);
}

static ig_status cast_like_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_choice(s->node, "round_mode", IG_CHOICES("up", "down", "nearest")));
    IG_TRY(ig_shape_like_input(s));
    s->out[0].type.dtype = s->in[1]->type.dtype;
    return IG_OK;
}

static ig_status bit_cast_shape(const ig_shape_call *s) {
    IG_TRY(retyped_shape(s, BIT_CAST_TYPES));
    ig_dtype from = s->in[0]->type.dtype, to = s->out[0].type.dtype;
    if (from != IG_UNDEFINED && ig_dtype_bits(from) != ig_dtype_bits(to))
        return IG_INVALID("attribute 'to' is %s, expected a type as wide as %s", ig_dtype_name(to),
                          ig_dtype_name(from));
    return IG_OK;
}

static ig_status bit_cast_reference(const ig_call *c) {
    ig_tensor from = *c->in[0];
    /* Other kernels rely on a bool being 0 or 1. */
    if (c->out[0]->dtype == IG_BOOL) {
        from.dtype = IG_UINT8;
        cast_numbers(&from, &(target){.tensor = c->out[0]});
        return IG_OK;
    }
    from.dtype = c->out[0]->dtype;
    ig_copy_tensor(c->out[0], &from);
    return IG_OK;
}

const ig_op ig_cast_ops[] = {
    {.name = "Cast",
     .since = 1,
     .inputs = "T",
     .T = CAST_TYPES,
     .attrs = IG_ATTRS(IG_REQUIRED("to", IG_ATTR_INT), IG_INT("saturate", 1),
                       IG_TEXT("round_mode", "up")),
     .flags = IG_OP_ANY_RANK | IG_OP_ELEMENTWISE,
     .shape = cast_shape,
     .reference = cast_reference,
     .elements = ig_track_cast},
    {.name = "CastLike",
     .since = 15,
     .inputs = "T U",
     .T = CAST_TYPES,
     .U = CAST_TYPES,
     .attrs = IG_ATTRS(IG_INT("saturate", 1), IG_TEXT("round_mode", "up")),
     .flags = IG_OP_ANY_RANK,
     .shape = cast_like_shape,
     .reference = cast_reference,
     .elements = ig_track_cast},
    {.name = "BitCast",
     .since = 26,
     .inputs = "T",
     .T = BIT_CAST_TYPES,
     .attrs = IG_ATTRS(IG_REQUIRED("to", IG_ATTR_INT)),
     .flags = IG_OP_ANY_RANK,
     .shape = bit_cast_shape,
     .reference = bit_cast_reference},
    {0},
};
