/* Runs tactics as the runtime would, in guarded buffers, and compares them with the reference. */
#include "support/tactics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "graph/infer.h"
#include "graph/interpret.h"

enum {
    FILLER = 0xFF, /* as floats these bytes are NaN, which spoils whatever reads them */
    GUARD_BYTES = 2 * IG_ALIGNMENT,
    ROW_GAP = 3,
    MAX_CHECKED = 1024
};

static const ig_tactic *checked[MAX_CHECKED];
static size_t checked_count;

/* ---- Describing a layer ---- */

static double random_fraction(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) / 0x1p53;
}

int64_t random_between(int64_t least, int64_t most) {
    return least + (int64_t)(random_fraction() * (double)(most - least + 1));
}

void random_dims(int rank, int64_t *dims, int64_t most) {
    int64_t start = random_between(0, rank);
    for (int i = 0; i < rank; i++) {
        double share = i == rank - 1 ? 1 : random_fraction();
        int64_t longest = (int64_t)pow((double)most, share);
        int64_t *dim = &dims[(start + i) % rank];
        *dim = random_between(longest / 2 + 1, longest);
        most /= *dim;
    }
}

void fill_random(ig_tensor *tensor, double least, double most) {
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        if (ig_is_float(tensor->dtype)) {
            ig_put(tensor, i, least + random_fraction() * (most - least));
        } else {
            ig_put_int(tensor, i, random_between((int64_t)least, (int64_t)most));
        }
    }
}

test_layer *new_layer(const ig_op *op) {
    assert_non_null(op);
    test_layer *layer = calloc(1, sizeof *layer);
    assert_non_null(layer);
    layer->node = ig_add_node(ig_new_graph(&layer->arena, NULL), NULL, op, NULL, 0, 1);
    return layer;
}

void free_layer(test_layer *layer) {
    ig_arena_free(&layer->arena);
    free(layer);
}

static void append_input(test_layer *layer, ig_value *value, const ig_tensor *data) {
    int index = layer->node->in_count;
    assert_true(index < LAYER_MAX_PORTS);
    layer->inputs[index] = data;
    ig_set_input(layer->node, index, value);
}

static ig_tensor *random_tensor(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *tensor = ig_new_tensor(&layer->arena, dtype, rank, dims);
    if (ig_is_float(dtype)) {
        fill_random(tensor, -1, 1);
    } else {
        fill_random(tensor, 0, dtype == IG_BOOL ? 1 : 100);
    }
    return tensor;
}

ig_tensor *layer_input(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *tensor = random_tensor(layer, dtype, rank, dims);
    append_input(layer, ig_add_input(layer->node->graph, "input", ig_type_of(tensor)), tensor);
    return tensor;
}

ig_tensor *layer_constant(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *tensor = random_tensor(layer, dtype, rank, dims);
    append_input(layer, ig_add_constant(layer->node->graph, "constant", tensor), tensor);
    return tensor;
}

void layer_ints(test_layer *layer, int count, const int64_t *values) {
    ig_value *value = ig_add_ints(layer->node->graph, values, count);
    append_input(layer, value, value->fact.constant);
}

void layer_skip_input(test_layer *layer) {
    append_input(layer, NULL, NULL);
}

void layer_set_outputs(test_layer *layer, int count) {
    assert_true(count <= LAYER_MAX_PORTS);
    for (int i = layer->node->out_count; i < count; i++)
        ig_set_output(layer->node, i, ig_new_value(layer->node->graph, "output"));
}

/* ---- Guarded memory ---- */

/* One run of one tactic. */
typedef struct trial {
    test_layer *layer;
    const ig_backend *backend;
    const ig_tactic *tactic;
    const ig_tensor *shapes; /* of the outputs */
    const void *packed;
    bool strided;
    int threads;
    ig_arena *arena;
} trial;

static void fail_trial(const trial *t, const char *problem) {
    print_error("%s", ig_graph_text(t->arena, t->layer->node->graph));
    fail_msg("%s of %s, %s, %d threads: %s", t->tactic->name, t->backend->target,
             t->strided ? "strided" : "dense", t->threads, problem);
}

/* Filler that starts `skew` bytes past an aligned address and ends where its allocation does, so
 * that AddressSanitizer sees any access beyond it. */
static unsigned char *filled_block(ig_arena *arena, size_t size, size_t skew) {
    unsigned char *block = malloc(skew + size + (skew + size == 0));
    assert_non_null(block);
    ig_arena_defer(arena, free, block);
    memset(block, FILLER, skew + size);
    return block + skew;
}

static unsigned char *guarded_block(ig_arena *arena, size_t size) {
    unsigned char *block = ig_alloc_data(arena, size + 2 * GUARD_BYTES);
    memset(block, FILLER, size + 2 * GUARD_BYTES);
    return block + GUARD_BYTES;
}

static bool is_filler(const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != FILLER) return false;
    return true;
}

static bool guards_hold(const unsigned char *block, size_t size) {
    return is_filler(block - GUARD_BYTES, GUARD_BYTES) && is_filler(block + size, GUARD_BYTES);
}

static size_t element_bytes(const ig_tensor *tensor) {
    return (size_t)ig_max(ig_dtype_bits(tensor->dtype) / 8, 1);
}

static int64_t row_length(const ig_tensor *tensor) {
    return tensor->rank ? tensor->dim[tensor->rank - 1] : 1;
}

/* From the first element to the end of the last. */
static size_t span_bytes(const ig_tensor *tensor) {
    if (!ig_count(tensor)) return 0;
    int64_t rows = ig_count(tensor) / row_length(tensor);
    return (size_t)((rows - 1) * ig_row_stride(tensor) + row_length(tensor)) *
           element_bytes(tensor);
}

static bool gaps_hold(const ig_tensor *tensor) {
    size_t row = (size_t)row_length(tensor) * element_bytes(tensor);
    size_t step = (size_t)ig_row_stride(tensor) * element_bytes(tensor);
    for (size_t at = row; step > row && at < span_bytes(tensor); at += step)
        if (!is_filler((const unsigned char *)tensor->data + at, step - row)) return false;
    return true;
}

/* ---- Running ---- */

static const ig_tensor *constant_input(const test_layer *layer, int index) {
    const ig_value *value = ig_input(layer->node, index);
    return value ? value->fact.constant : NULL;
}

static const void *pack_weights(const trial *t) {
    if (!t->tactic->pack) return NULL;
    const ig_tensor *constants[LAYER_MAX_PORTS];
    for (int i = 0; i < LAYER_MAX_PORTS; i++) constants[i] = constant_input(t->layer, i);
    size_t size = t->tactic->packed_bytes(t->tactic, t->layer->node);
    unsigned char *packed = guarded_block(t->arena, size);
    memset(packed, 0, size);
    t->tactic->pack(t->tactic, t->layer->node, constants, packed);
    if (!guards_hold(packed, size)) fail_trial(t, "packed outside its buffer");
    return packed;
}

/* Each port gets a gap of its own, so that mixing up two strides shows. */
static ig_tensor *new_port(const trial *t, const ig_tensor *shape, bool may_stride, int gap) {
    ig_tensor *port = ig_duplicate(t->arena, shape, sizeof *shape);
    port->data = NULL;
    if (t->strided && may_stride && port->rank > 1) port->row_stride = row_length(port) + gap;
    return port;
}

static void fill_input(const trial *t, ig_tensor *port, int index) {
    if (port->data || ig_has_port(t->tactic->packed_inputs, index)) return;
    port->data = filled_block(t->arena, span_bytes(port), element_bytes(port));
    ig_copy_tensor(port, t->layer->inputs[index]);
}

/* Gives `prepare` only the data that it may read. */
static ig_launch prepare_launch(const trial *t, ig_tensor **in, ig_tensor **out) {
    const ig_node *node = t->layer->node;
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i]) continue;
        bool early = constant_input(t->layer, i) || ig_has_port(node->op->value_inputs, i);
        bool may_stride = !early && ig_has_port(t->tactic->strided_inputs, i);
        in[i] = new_port(t, t->layer->inputs[i], may_stride, ROW_GAP + 1 + i);
        if (early) fill_input(t, in[i], i);
    }
    for (int i = 0; i < node->out_count; i++) {
        if (!node->out[i]) continue;
        out[i] = new_port(t, &t->shapes[i], ig_has_port(t->tactic->strided_outputs, i), ROW_GAP);
    }
    ig_launch launch = {.node = node,
                        .tactic = t->tactic,
                        .in = (const ig_tensor *const *)in,
                        .out = out,
                        .in_count = node->in_count,
                        .out_count = node->out_count,
                        .packed = t->packed,
                        .threads = t->threads};
    if (t->tactic->prepare) t->tactic->prepare(&launch, t->arena);
    return launch;
}

/* `results` receives dense copies of the outputs. */
static ig_status run_trial(const trial *t, ig_tensor **results) {
    ig_tensor *in[LAYER_MAX_PORTS] = {0};
    ig_tensor *out[LAYER_MAX_PORTS] = {0};
    ig_launch launch = prepare_launch(t, in, out);
    for (int i = 0; i < LAYER_MAX_PORTS; i++) {
        if (in[i]) fill_input(t, in[i], i);
        if (!out[i]) continue;
        size_t skew = t->layer->aligned ? 0 : element_bytes(out[i]);
        out[i]->data = guarded_block(t->arena, skew + span_bytes(out[i])) + skew;
    }
    launch.scratch = guarded_block(t->arena, launch.scratch_bytes);
    IG_TRY(t->tactic->run(&launch));
    if (!guards_hold(launch.scratch, launch.scratch_bytes)) fail_trial(t, "overran its scratch");
    for (int i = 0; i < LAYER_MAX_PORTS; i++) {
        if (!out[i]) continue;
        if (!guards_hold(out[i]->data, span_bytes(out[i])) || !gaps_hold(out[i]))
            fail_trial(t, "wrote outside an output");
        results[i] = ig_new_tensor(t->arena, out[i]->dtype, out[i]->rank, out[i]->dim);
        ig_copy_tensor(results[i], out[i]);
    }
    return IG_OK;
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

static void compare_output(const trial *t, const ig_tensor *found, const ig_tensor *expected) {
    double tolerance = t->tactic->tolerance > 0 ? t->tactic->tolerance : IG_DEFAULT_TOLERANCE;
    if (t->layer->tolerance > 0) tolerance = fmin(tolerance, t->layer->tolerance);
    double largest = largest_finite(expected);
    for (int64_t i = 0, count = ig_count(expected); i < count; i++) {
        if (ig_get_bits(found, i) == ig_get_bits(expected, i)) continue;
        double got = ig_get(found, i);
        double wanted = ig_get(expected, i);
        double scale = t->layer->per_element ? fmax(fabs(wanted), 1) : largest;
        bool close = isfinite(wanted) && fabs(got - wanted) <= tolerance * scale;
        if (ig_is_float(found->dtype) && (close || (isnan(got) && isnan(wanted)))) continue;
        fail_trial(t, ig_format(t->arena, "element %lld of %s is %.9g, expected %.9g", (long long)i,
                                IG_SHAPE_TEXT(found), got, wanted));
    }
}

static void check_layout(trial t, const ig_tensor *const *expected) {
    ig_tensor *alone[LAYER_MAX_PORTS] = {0};
    ig_tensor *threaded[LAYER_MAX_PORTS] = {0};
    t.threads = 1;
    assert_ok(run_trial(&t, alone));
    for (int i = 0; i < LAYER_MAX_PORTS; i++)
        if (alone[i]) compare_output(&t, alone[i], expected[i]);
    t.threads = 3;
    assert_ok(run_trial(&t, threaded));
    for (int i = 0; i < LAYER_MAX_PORTS; i++) {
        if (alone[i] && memcmp(alone[i]->data, threaded[i]->data, span_bytes(alone[i])) != 0)
            fail_trial(&t, "its bits differ from those of one thread");
    }
}

static bool was_checked(const ig_tactic *tactic) {
    for (size_t i = 0; i < checked_count; i++)
        if (checked[i] == tactic) return true;
    return false;
}

static void check_results(const trial *t, const void *expected) {
    check_layout(*t, expected);
    if (t->tactic->strided_inputs || t->tactic->strided_outputs) {
        trial strided = *t;
        strided.strided = true;
        check_layout(strided, expected);
    }
    if (was_checked(t->tactic)) return;
    assert_true(checked_count < MAX_CHECKED);
    checked[checked_count++] = t->tactic;
}

static void check_failure(const trial *t, const void *text) {
    ig_tensor *results[LAYER_MAX_PORTS];
    assert_fails(run_trial(t, results), text);
}

static void refuse_trial(const trial *t, const void *problem) {
    fail_trial(t, problem);
}

/* Returns how many tactics fit. */
static int visit_tactics(test_layer *layer, void (*visit)(const trial *, const void *),
                         const void *argument) {
    ig_tensor shapes[LAYER_MAX_PORTS];
    bool known = false;
    assert_ok(ig_infer_shapes(layer->node, layer->inputs, shapes, &layer->arena, &known));
    assert_true(known);
    int count = 0;
    for (size_t b = 0; ig_cpu_backend(b); b++) {
        for (const ig_tactic *const *family = ig_cpu_backend(b)->families; *family; family++) {
            for (const ig_tactic *tactic = *family; tactic->name; tactic++) {
                if (!ig_tactic_fits(tactic, layer->node)) continue;
                ig_arena arena = {0};
                trial t = {layer, ig_cpu_backend(b), tactic, shapes, .threads = 1, .arena = &arena};
                t.packed = pack_weights(&t);
                visit(&t, argument);
                ig_arena_free(&arena);
                count++;
            }
        }
    }
    return count;
}

static void finish_node(test_layer *layer) {
    assert_ok(ig_check_node(layer->node));
    assert_ok(ig_infer_node(layer->node));
}

void check_tactics(test_layer *layer) {
    finish_node(layer);
    const ig_tensor *expected[LAYER_MAX_PORTS] = {0};
    assert_ok(ig_interpret_node(&layer->arena, layer->node, layer->inputs, expected));
    if (!visit_tactics(layer, check_results, expected))
        fail_msg("no tactic fits\n%s", ig_graph_text(&layer->arena, layer->node->graph));
    free_layer(layer);
}

void check_tactics_fail(test_layer *layer, const char *text) {
    finish_node(layer);
    assert_true(visit_tactics(layer, check_failure, text) > 0);
    free_layer(layer);
}

void check_no_tactic_fits(test_layer *layer) {
    finish_node(layer);
    visit_tactics(layer, refuse_trial, "it claims to fit");
    free_layer(layer);
}

static bool is_tactic_for(const ig_tactic *tactic, const ig_op *op) {
    return ig_find_op(tactic->domain ? tactic->domain : IG_ONNX_DOMAIN, tactic->op) == op;
}

void assert_all_tactics_checked(const ig_op *op) {
    for (size_t b = 0; ig_cpu_backend(b); b++) {
        for (const ig_tactic *const *family = ig_cpu_backend(b)->families; *family; family++) {
            for (const ig_tactic *tactic = *family; tactic->name; tactic++) {
                if (is_tactic_for(tactic, op) && !was_checked(tactic))
                    fail_msg("no test ran %s of %s", tactic->name, ig_cpu_backend(b)->target);
            }
        }
    }
}
