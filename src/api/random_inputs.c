/* Makes up inputs that a model accepts. */
#include "api/random_inputs.h"

#include <math.h>

#include "base/map.h"

typedef struct range {
    int64_t low, high; /* both included */
} range;

static uint64_t draw(uint64_t seed, int64_t index) {
    return ig_mix(seed, (uint64_t)index);
}

static void fill_integers(ig_tensor *tensor, uint64_t seed, range r) {
    uint64_t choices = (uint64_t)(r.high - r.low + 1);
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++)
        ig_put_int(tensor, i, r.low + (int64_t)(draw(seed, i) % choices));
}

static void fill_floats(const ig_tensor *tensor, uint64_t seed) {
    ig_tensor real = ig_real_view(tensor);
    for (int64_t i = 0, count = ig_count(&real); i < count; i++) {
        double value = ldexp((double)(draw(seed, i) >> 11), -52) - 1;
        ig_put(&real, i, real.dtype == IG_FLOAT8E8M0 ? fabs(value) : value);
    }
}

static void fill_strings(ig_tensor *tensor, uint64_t seed) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    ig_string *strings = tensor->data;
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++)
        strings[i] = (ig_string){letters + draw(seed, i) % (sizeof(letters) - 1), 1};
}

/* Integers aside. */
static void fill(ig_tensor *tensor, uint64_t seed) {
    if (tensor->dtype == IG_STRING)
        fill_strings(tensor, seed);
    else if (tensor->dtype == IG_BOOL)
        fill_integers(tensor, seed, (range){0, 1});
    else if (!ig_is_integer(tensor->dtype))
        fill_floats(tensor, seed);
}

static bool outputs_are_finite(const ig_engine *engine, const ig_context *context) {
    for (size_t index = 0; index < ig_engine_output_count(engine); index++) {
        const ig_tensor *output = ig_context_output(context, index);
        if (output->kind != IG_TENSOR || !ig_is_float(output->dtype)) continue;
        for (int64_t i = 0, count = ig_count(output); i < count; i++)
            if (!isfinite(ig_get(output, i))) return false;
    }
    return true;
}

static bool runs(ig_context *context) {
    ig_status status = ig_context_run(context);
    bool succeeded = !status;
    ig_status_free(status);
    return succeeded;
}

static void set_integers(ig_tensor_list tensors, int64_t value) {
    for (size_t i = 0; i < tensors.count; i++)
        if (ig_is_integer(tensors.items[i]->dtype))
            fill_integers(tensors.items[i], i, (range){value, value});
}

typedef struct trial {
    const ig_engine *engine;
    ig_context *context;
    int64_t safe;     /* a value that the model accepts in every integer input */
    bool need_finite; /* a mask with values above 1 runs, but overflows */
} trial;

static void widen(const trial *t, ig_tensor *tensor, uint64_t seed) {
    /* Stores wrap, so the first range covers every value of a type of 8 bits or fewer. */
    static const range ranges[] = {{0, 255}, {0, 9}, {0, 1}};
    /* A short vector is likely to hold sizes or counts, where a large value is ruinous. */
    bool holds_sizes =
        tensor->rank <= 1 && ig_count(tensor) <= IG_MAX_RANK && ig_dtype_bits(tensor->dtype) > 8;
    for (size_t i = 0; !holds_sizes && i < IG_COUNT_OF(ranges); i++) {
        fill_integers(tensor, seed, ranges[i]);
        if (runs(t->context) && (!t->need_finite || outputs_are_finite(t->engine, t->context)))
            return;
    }
    fill_integers(tensor, seed, (range){t->safe, t->safe});
}

ig_status ig_randomise_inputs(const ig_engine *engine, ig_context *context,
                              ig_tensor_list tensors) {
    bool has_integers = false;
    for (size_t i = 0; i < tensors.count; i++) {
        fill(tensors.items[i], i);
        has_integers |= ig_is_integer(tensors.items[i]->dtype);
    }
    if (!has_integers) return IG_OK;

    trial t = {engine, context, .safe = 1};
    set_integers(tensors, t.safe);
    if (!runs(context)) {
        t.safe = 0;
        set_integers(tensors, t.safe);
        IG_TRY(ig_context_run(context));
    }
    t.need_finite = outputs_are_finite(engine, context);
    for (size_t i = 0; i < tensors.count; i++)
        if (ig_is_integer(tensors.items[i]->dtype)) widen(&t, tensors.items[i], i);
    return IG_OK;
}

static void shuffle(ig_tensor *tensor, uint64_t seed) {
    for (int64_t i = ig_count(tensor); i-- > 1;) {
        int64_t other = (int64_t)(draw(seed, i) % (uint64_t)(i + 1)), held = ig_get_int(tensor, i);
        ig_put_int(tensor, i, ig_get_int(tensor, other));
        ig_put_int(tensor, other, held);
    }
}

void ig_vary_inputs(ig_tensor_list tensors, uint64_t seed) {
    for (size_t i = 0; i < tensors.count; i++) {
        fill(tensors.items[i], seed * tensors.count + i);
        if (ig_is_integer(tensors.items[i]->dtype)) shuffle(tensors.items[i], seed);
    }
}
