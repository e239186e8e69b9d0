/* Guarded buffers, comparisons with the reference, and the list of checked tactics. */
#include "support/ports.h"

#include <math.h>
#include <string.h>

enum { GUARD_BYTES = 2 * IG_ALIGNMENT, MAX_CHECKED = 1024 };

static const ig_tactic *checked[MAX_CHECKED];
static size_t checked_count;

unsigned char *guarded_block(ig_arena *arena, size_t size) {
    unsigned char *block = ig_alloc_data(arena, size + 2 * GUARD_BYTES);
    memset(block, FILLER, size + 2 * GUARD_BYTES);
    return block + GUARD_BYTES;
}

bool is_filler(const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != FILLER) return false;
    return true;
}

bool guards_hold(const unsigned char *block, size_t size) {
    return is_filler(block - GUARD_BYTES, GUARD_BYTES) && is_filler(block + size, GUARD_BYTES);
}

size_t element_bytes(const ig_tensor *tensor) {
    return (size_t)ig_max(ig_dtype_bits(tensor->dtype) / 8, 1);
}

int64_t row_length(const ig_tensor *tensor) {
    return tensor->rank ? tensor->dim[tensor->rank - 1] : 1;
}

/* From the first element to the end of the last. */
size_t span_bytes(const ig_tensor *tensor) {
    if (!ig_count(tensor)) return 0;
    int64_t rows = ig_count(tensor) / row_length(tensor);
    return (size_t)((rows - 1) * ig_row_stride(tensor) + row_length(tensor)) *
           element_bytes(tensor);
}

bool gaps_hold(const ig_tensor *tensor) {
    size_t row = (size_t)row_length(tensor) * element_bytes(tensor);
    size_t step = (size_t)ig_row_stride(tensor) * element_bytes(tensor);
    for (size_t at = row; step > row && at < span_bytes(tensor); at += step)
        if (!is_filler((const unsigned char *)tensor->data + at, step - row)) return false;
    return true;
}

const ig_tensor *constant_input(const test_layer *layer, int index) {
    const ig_value *value = ig_input(layer->node, index);
    return value ? value->fact.constant : NULL;
}

ig_bytes pack_weights(const test_layer *layer, const ig_tactic *tactic, ig_arena *arena) {
    if (!tactic->pack) return (ig_bytes){0};
    const ig_tensor *constants[LAYER_MAX_PORTS];
    for (int i = 0; i < LAYER_MAX_PORTS; i++) constants[i] = constant_input(layer, i);
    size_t size = tactic->packed_bytes(tactic, layer->node);
    unsigned char *packed = guarded_block(arena, size);
    memset(packed, 0, size);
    tactic->pack(tactic, layer->node, constants, packed);
    if (!guards_hold(packed, size)) fail_msg("%s packed outside its buffer", tactic->name);
    return (ig_bytes){packed, size};
}

/* ---- Comparing ---- */

static double largest_finite(const ig_tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        double size = fabs(ig_get(tensor, i));
        if (isfinite(size) && size > largest) largest = size;
    }
    return largest;
}

const char *find_difference(test_layer *layer, const ig_tactic *tactic, const ig_tensor *found,
                            const ig_tensor *expected, double rounding) {
    if (!ig_same_layout(found, expected))
        return ig_format(&layer->arena, "an output is %s %s, expected %s %s",
                         ig_dtype_name(found->dtype), IG_SHAPE_TEXT(found),
                         ig_dtype_name(expected->dtype), IG_SHAPE_TEXT(expected));
    double tolerance = tactic->tolerance > 0 ? tactic->tolerance : IG_DEFAULT_TOLERANCE;
    if (tactic->weight_type != IG_UNDEFINED) tolerance = IG_DEFAULT_TOLERANCE;
    if (layer->tolerance > 0) tolerance = fmin(tolerance, layer->tolerance);
    double largest = largest_finite(expected);
    /* Below this, float16 has a fixed spacing. */
    double least_normal = found->dtype == IG_FLOAT16 ? 0x1p-14 : 0;
    for (int64_t i = 0, count = ig_count(expected); i < count; i++) {
        if (ig_get_bits(found, i) == ig_get_bits(expected, i)) continue;
        double got = ig_get(found, i);
        double wanted = ig_get(expected, i);
        double scale = layer->per_element ? fmax(fabs(wanted), 1) : largest;
        double allowed = tolerance * scale + rounding * fmax(fabs(wanted), least_normal);
        bool close = isfinite(wanted) && fabs(got - wanted) <= allowed;
        if (ig_is_float(found->dtype) && (close || (isnan(got) && isnan(wanted)))) continue;
        return ig_format(&layer->arena, "element %lld of %s is %.9g, expected %.9g", (long long)i,
                         IG_SHAPE_TEXT(found), got, wanted);
    }
    return NULL;
}

/* ---- Coverage ---- */

static bool was_checked(const ig_tactic *tactic) {
    for (size_t i = 0; i < checked_count; i++)
        if (checked[i] == tactic) return true;
    return false;
}

void mark_checked(const ig_tactic *tactic) {
    if (was_checked(tactic)) return;
    assert_true(checked_count < MAX_CHECKED);
    checked[checked_count++] = tactic;
}

void assert_backend_checked(const ig_backend *backend, const ig_op *op) {
    for (const ig_tactic *const *family = backend->families; *family; family++) {
        for (const ig_tactic *tactic = *family; tactic->name; tactic++) {
            bool applies =
                ig_tactic_is_for(tactic, op) && tactic->least_version <= backend->version;
            if (applies && !was_checked(tactic))
                fail_msg("no test ran %s of %s", tactic->name, backend->target);
        }
    }
}
