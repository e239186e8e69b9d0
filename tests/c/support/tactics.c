/* Runs tactics as the runtime would, in guarded buffers, and compares them with the reference. */
#include "support/tactics.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "graph/infer.h"
#include "graph/interpret.h"
#include "support/ports.h"

enum { ROW_GAP = 3 };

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

/* This CPU's back ends, then NULL. cmake/wide.cmake and port_tests.cmake change the list. */
static const ig_backend *tested_backend(size_t index) {
#if defined(IG_TEST_WIDE)
    extern const ig_tactic *const ig_cpu_families_wide[];
    static const ig_backend wide = {.target = "cpu-wide", .families = ig_cpu_families_wide};
    return index ? ig_cpu_backend(index - 1) : &wide;
#elif defined(IG_TEST_FIRST_BACKEND)
    return index ? NULL : ig_cpu_backend(0);
#else
    return ig_cpu_backend(index);
#endif
}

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

/* ---- Running ---- */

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
    launch.workspace_pitch = launch.workspace_bytes;
    size_t workspaces = (size_t)launch.threads * launch.workspace_bytes;
    launch.workspaces = guarded_block(t->arena, workspaces);
    IG_TRY(t->tactic->run(&launch));
    if (!guards_hold(launch.workspaces, workspaces)) fail_trial(t, "overran its workspaces");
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

static void check_layout(trial t, const ig_tensor *const *expected) {
    ig_tensor *alone[LAYER_MAX_PORTS] = {0};
    ig_tensor *threaded[LAYER_MAX_PORTS] = {0};
    t.threads = 1;
    assert_ok(run_trial(&t, alone));
    for (int i = 0; i < LAYER_MAX_PORTS; i++) {
        if (!alone[i]) continue;
        const char *problem = find_difference(t.layer, t.tactic, alone[i], expected[i], 0);
        if (problem) fail_trial(&t, problem);
    }
    t.threads = 3;
    assert_ok(run_trial(&t, threaded));
    for (int i = 0; i < LAYER_MAX_PORTS; i++) {
        if (alone[i] && memcmp(alone[i]->data, threaded[i]->data, span_bytes(alone[i])) != 0)
            fail_trial(&t, "its bits differ from those of one thread");
    }
}

/* A tactic that rounds weights is held to the usual tolerance, against a reference that has them
 * rounded too. */
static const ig_tensor *const *expect_rounded(const trial *t) {
    const ig_tensor *inputs[LAYER_MAX_PORTS];
    memcpy(inputs, t->layer->inputs, sizeof inputs);
    ig_tensor *weights = ig_clone_tensor(t->arena, inputs[t->tactic->rounded_input]);
    ig_dtype type = t->tactic->weight_type;
    for (int64_t i = 0, count = ig_count(weights); i < count; i++)
        ig_put(weights, i, ig_decode_float(type, ig_encode_float(type, ig_get(weights, i), false)));
    inputs[t->tactic->rounded_input] = weights;
    const ig_tensor **expected = IG_NEW(t->arena, const ig_tensor *, LAYER_MAX_PORTS);
    assert_ok(ig_interpret_node(t->arena, t->layer->node, inputs, expected));
    return expected;
}

static void check_results(const trial *t, const void *expected) {
    if (t->tactic->weight_type != IG_UNDEFINED) expected = expect_rounded(t);
    check_layout(*t, expected);
    if (t->tactic->strided_inputs || t->tactic->strided_outputs) {
        trial strided = *t;
        strided.strided = true;
        check_layout(strided, expected);
    }
    mark_checked(t->tactic);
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
    for (size_t b = 0; tested_backend(b); b++) {
        for (const ig_tactic *const *family = tested_backend(b)->families; *family; family++) {
            for (const ig_tactic *tactic = *family; tactic->name; tactic++) {
                if (!ig_tactic_fits(tactic, layer->node)) continue;
                ig_arena arena = {0};
                trial t = {layer, tested_backend(b), tactic, shapes, .threads = 1, .arena = &arena};
                t.packed = pack_weights(layer, tactic, &arena).data;
                visit(&t, argument);
                ig_arena_free(&arena);
                count++;
            }
        }
    }
    return count;
}

void check_tactics(test_layer *layer) {
    finish_layer(layer);
    const ig_tensor *expected[LAYER_MAX_PORTS] = {0};
    assert_ok(ig_interpret_node(&layer->arena, layer->node, layer->inputs, expected));
    if (!visit_tactics(layer, check_results, expected))
        fail_msg("no tactic fits\n%s", ig_graph_text(&layer->arena, layer->node->graph));
    free_layer(layer);
}

void check_tactics_fail(test_layer *layer, const char *text) {
    finish_layer(layer);
    assert_true(visit_tactics(layer, check_failure, text) > 0);
    free_layer(layer);
}

void check_no_tactic_fits(test_layer *layer) {
    finish_layer(layer);
    visit_tactics(layer, refuse_trial, "it claims to fit");
    free_layer(layer);
}

void assert_all_tactics_checked(const ig_op *op) {
    for (size_t b = 0; tested_backend(b); b++) assert_backend_checked(tested_backend(b), op);
}
