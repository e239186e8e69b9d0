/* Timing and checking tactics on one layer. */
#include "builder/trial.h"

#include <math.h>
#include <string.h>

#include "base/os.h"
#include "base/threads.h"
#include "graph/infer.h"
#include "ops/fused/conv_pool.h"
#include "ops/fused/quantized.h"

enum { SAMPLES = 24, SAMPLE_LENGTH = 2 };
#define LARGEST_TRIAL_TENSOR ((size_t)1 << 30)

static uint32_t next_random(uint32_t *state) {
    return *state = *state * 1664525U + 1013904223U;
}

/* Floats lie in [-1, 1). Anything else is zero, which is also a valid index. */
static void fill(ig_tensor *t, uint32_t seed) {
    if (!ig_dtype_in(t->dtype, IG_FLOATS)) {
        ig_zero_tensor(t);
        return;
    }
    float *values = t->data;
    for (int64_t i = 0, count = ig_count(t); i < count; i++) {
        float value = (float)(next_random(&seed) >> 8) * 0x1p-23F - 1;
        if (t->dtype == IG_FLOAT32)
            values[i] = value;
        else
            ig_put(t, i, value);
    }
}

/* Near the zero point, as calibrated activations are: a tactic's speed may depend on that. */
static void fill_codes(const ig_tensor *t, int zero_point) {
    uint8_t *codes = t->data;
    uint32_t seed = 1;
    for (int64_t i = 0, count = ig_count(t); i < count; i++) {
        int code = zero_point - 32 + (int)(next_random(&seed) >> 26);
        codes[i] = (uint8_t)ig_min(ig_max(code, 0), UINT8_MAX);
    }
}

static bool has_valid_shape(const ig_tensor *t) {
    ig_status status = ig_check_dims(t->rank, t->dim);
    bool is_valid = !status && ig_count(t);
    ig_status_free(status);
    return is_valid;
}

static bool give_memory(ig_arena *arena, ig_tensor *t) {
    bool usable = has_valid_shape(t) && ig_tensor_bytes(t) <= LARGEST_TRIAL_TENSOR;
    if (usable) t->data = ig_alloc_data(arena, ig_tensor_bytes(t));
    return usable;
}

static const ig_tensor *make_input(const ig_trial *trial, int index) {
    ig_arena *arena = trial->arena;
    const ig_fact *fact = &trial->node->in[index]->fact;
    if (fact->type.rank == IG_UNKNOWN_RANK) return NULL;
    ig_tensor *t = IG_NEW(arena, ig_tensor, 1);
    *t = (ig_tensor){.dtype = fact->type.dtype, .rank = fact->type.rank};
    for (int i = 0; i < t->rank; i++) t->dim[i] = ig_dim_estimate(fact->type.dim[i]);
    if (trial->is_dry && !ig_reads_value(trial->node->op, index))
        return has_valid_shape(t) ? t : NULL;
    if (!give_memory(arena, t)) return NULL;
    fill(t, (uint32_t)index + 1);
    for (int64_t i = 0; fact->elements && i < ig_count(t); i++)
        ig_put_int(t, i, ig_dim_estimate(fact->elements[i]));
    return t;
}

bool ig_begin_trial(ig_trial *trial) {
    const ig_node *node = trial->node;
    ig_arena *arena = trial->arena;
    trial->in = ig_constant_inputs(arena, node);
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || trial->in[i]) continue;
        trial->in[i] = make_input(trial, i);
        if (!trial->in[i]) return false;
        if (i == 0 && !trial->is_dry && ig_is_quantized_layer(node) &&
            trial->in[0]->dtype == IG_UINT8)
            fill_codes(trial->in[0], ig_get_layer_coding(node).x.zero_point);
    }
    ig_tensor *shapes = IG_NEW(arena, ig_tensor, ig_padded_outputs(node));
    trial->out = IG_NEW(arena, ig_tensor *, ig_padded_outputs(node));
    bool known;
    ig_status status = ig_infer_shapes(node, trial->in, shapes, arena, &known);
    bool usable = !status && known;
    ig_status_free(status);
    for (int i = 0; usable && i < node->out_count; i++) {
        if (!node->out[i]) continue;
        trial->out[i] = &shapes[i];
        usable = trial->is_dry ? has_valid_shape(&shapes[i]) : give_memory(arena, &shapes[i]);
    }
    return usable;
}

static void prepare(const ig_trial *trial, ig_launch *launch) {
    ig_prepare_launch(launch, trial->arena);
    ig_grow_scratch(trial->scratch, launch, trial->build->threads, NULL);
}

static void make_launch(const ig_trial *trial, ig_contender *contender) {
    const ig_node *node = trial->node;
    const ig_tactic *tactic = contender->tactic;
    contender->seconds = INFINITY;
    contender->launch = (ig_launch){.node = node,
                                    .tactic = tactic,
                                    .in = trial->in,
                                    .out = trial->out,
                                    .in_count = node->in_count,
                                    .out_count = node->out_count,
                                    .threads = trial->build->threads,
                                    .backend = trial->build->backend};
    if (tactic->pack)
        contender->launch.packed = ig_alloc_data(trial->arena, contender->packed_bytes);
}

size_t ig_scratch_needed(const ig_trial *trial, const ig_tactic *tactic) {
    ig_contender contender = {.tactic = tactic};
    make_launch(trial, &contender);
    tactic->prepare(&contender.launch, trial->arena);
    return contender.launch.scratch_bytes +
           contender.launch.threads * contender.launch.workspace_bytes;
}

typedef struct packing {
    const ig_contender *field;
    const ig_tensor *const *constants;
} packing;

static void pack(void *argument, int64_t index, int worker) {
    (void)worker;
    const packing *p = argument;
    const ig_contender *contender = &p->field[index];
    const ig_tactic *tactic = contender->tactic;
    if (!tactic->pack) return;
    void *packed = memset((void *)contender->launch.packed, 0, contender->packed_bytes);
    tactic->pack(tactic, contender->launch.node, p->constants, packed);
}

ig_status ig_enter_trial(ig_trial *trial, ig_contender *field, size_t count) {
    const ig_node *node = trial->node;
    const ig_tensor **constants = IG_NEW(trial->arena, const ig_tensor *, ig_padded_inputs(node));
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && node->in[i]->fact.constant) constants[i] = trial->in[i];
    for (size_t i = 0; i < count; i++) make_launch(trial, &field[i]);
    ig_parallel(trial->build->threads, (int64_t)count, pack, &(packing){field, constants});
    if (trial->bench) return ig_seat_contenders(trial, field, count);
    for (size_t i = 0; i < count; i++) prepare(trial, &field[i].launch);
    return IG_OK;
}

void ig_limit_threads(const ig_trial *trial, ig_contender *contender, int threads) {
    contender->launch.threads = threads;
    prepare(trial, &contender->launch);
}

static ig_status run(const ig_trial *trial, ig_launch *launch) {
    ig_lend_scratch(trial->scratch, launch);
    return launch->tactic->run(launch);
}

static ig_status time_on_host(const ig_trial *trial, ig_contender *contender, double *seconds) {
    const ig_backend *backend = trial->build->backend;
    if (trial->cold_weights && backend->evict)
        backend->evict(contender->launch.packed, contender->packed_bytes);
    double start = ig_seconds();
    IG_TRY(run(trial, &contender->launch));
    *seconds = ig_seconds() - start;
    return IG_OK;
}

ig_status ig_time_contender(const ig_trial *trial, ig_contender *contender) {
    double seconds = INFINITY;
    IG_TRY(trial->bench ? ig_time_on_bench(trial, contender, &seconds)
                        : time_on_host(trial, contender, &seconds));
    contender->seconds = fmin(contender->seconds, seconds);
    return IG_OK;
}

/* ---- Checking ---- */

/* An epilogue can magnify rounding without bound, as a division or a comparison does, and is the
 * same code in every tactic. So the check leaves it out, and also a pool, which needs every sum. */
const ig_node *ig_without_epilogue(ig_arena *arena, const ig_node *node) {
    bool has_one =
        ig_find_attr(node, "program") || ig_is_fused_op(node, "SeparableConv") || ig_has_pool(node);
    if (!has_one || ig_is_fused_op(node, "Elementwise")) return node;
    ig_node *bare = ig_duplicate(arena, node, sizeof *bare);
    bare->attrs.items = ig_duplicate(arena, bare->attrs.items, bare->attrs.count * sizeof(ig_attr));
    ig_remove_attr(bare, "program");
    ig_remove_attr(bare, "first_program");
    ig_remove_attr(bare, "second_program");
    bare->in_count = (int)ig_min(bare->in_count, ig_first_extra(node));
    if (ig_has_pool(node)) bare->out_count = 1;
    return bare;
}

/* Results of 16 bits may also differ by two of their last places. */
static double tolerance_of(const ig_tactic *tactic, ig_dtype dtype) {
    double rounding = dtype == IG_FLOAT16 ? 0x1p-9 : dtype == IG_BFLOAT16 ? 0x1p-6 : 0;
    return rounding + (tactic->tolerance ? tactic->tolerance : IG_DEFAULT_TOLERANCE);
}

static double largest_magnitude(const ig_tensor *t) {
    double largest = 0;
    for (int64_t i = 0, count = ig_count(t), step = count / 4096 | 1; i < count; i += step)
        if (isfinite(ig_get(t, i))) largest = fmax(largest, fabs(ig_get(t, i)));
    return largest;
}

static bool range_agrees(const ig_call *call, const ig_tensor *got, double allowed) {
    for (int64_t i = call->first; i < call->end; i++) {
        double want = ig_get(call->out[0], i);
        if (isfinite(want) && !(fabs(ig_get(got, i) - want) <= allowed)) return false;
    }
    return true;
}

static ig_call reference_call(ig_arena *arena, const ig_launch *launch) {
    ig_tensor **out = IG_NEW(arena, ig_tensor *, ig_padded_outputs(launch->node));
    for (int i = 0; i < launch->out_count; i++) {
        if (!launch->out[i]) continue;
        out[i] = ig_duplicate(arena, launch->out[i], sizeof(ig_tensor));
        give_memory(arena, out[i]);
    }
    return (ig_call){.node = launch->node,
                     .in = launch->in,
                     .out = out,
                     .in_count = launch->in_count,
                     .out_count = launch->out_count,
                     .scratch = arena,
                     .lasting = arena};
}

/* Without its epilogue, an 8-bit layer gives floats. */
static ig_tensor *const *checked_outputs(const ig_trial *trial) {
    if (trial->bench || !ig_is_quantized_layer(trial->node)) return trial->out;
    ig_tensor **out = IG_NEW(trial->arena, ig_tensor *, 1);
    out[0] = ig_duplicate(trial->arena, trial->out[0], sizeof(ig_tensor));
    out[0]->dtype = IG_FLOAT32;
    return give_memory(trial->arena, out[0]) ? out : trial->out;
}

ig_status ig_check_contender(ig_trial *trial, const ig_contender *contender, bool *agrees) {
    ig_tensor *const *out = checked_outputs(trial);
    const ig_tensor *got = out[0];
    *agrees = true;
    if (!got || !ig_is_float(got->dtype)) return IG_OK;
    ig_launch launch = contender->launch;
    launch.node = ig_without_epilogue(trial->arena, launch.node);
    launch.in_count = launch.node->in_count;
    launch.out_count = launch.node->out_count;
    launch.in = trial->in;
    launch.out = out;
    if (!trial->bench) prepare(trial, &launch);
    IG_TRY(trial->bench ? ig_run_on_bench(trial, contender) : run(trial, &launch));
    double allowed = tolerance_of(launch.tactic, got->dtype) * largest_magnitude(got);
    ig_call call = reference_call(trial->arena, &launch);
    int64_t count = ig_count(got);
    bool ranged = launch.node->op->flags & IG_OP_RANGED;
    uint32_t random = 1;
    for (int sample = 0; *agrees && sample < (ranged ? SAMPLES : 1); sample++) {
        /* The ends are where padding and ragged tiles are. */
        int64_t anywhere = (int64_t)(next_random(&random) * 0x1p-32 * (double)count);
        call.first = sample == 0 ? 0 : sample == 1 ? count - 1 : anywhere;
        call.end = ranged ? ig_min(call.first + SAMPLE_LENGTH, count) : count;
        IG_TRY(launch.node->op->reference(&call));
        *agrees = range_agrees(&call, got, allowed);
    }
    return IG_OK;
}
