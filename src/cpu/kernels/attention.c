/* The tactics for fused attention. */
#include "ops/fused/attention.h"
#include "cpu/kernels/attend.h"
#include "cpu/kernels/fits.h"
#include "cpu/loops.h"

enum { Q, K, V, MASK };

typedef struct attention {
    ig_attending plan;
    bool sequence_first;
} attention;

static bool fits_attention(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_float32(tactic, node) && !ig_find_attr(node, "columns");
}

static void prepare_attention(ig_launch *launch, ig_arena *arena) {
    const ig_node *node = launch->node;
    ig_heads q = ig_attention_operand(node, Q, launch->in[Q]);
    ig_heads v = ig_attention_operand(node, V, launch->in[V]);
    attention *a = launch->state = IG_NEW(arena, attention, 1);
    a->sequence_first = ig_attr_int(node, "sequence_first");
    a->plan = (ig_attending){.batch = q.batch,
                             .heads = q.heads,
                             .key_heads = v.heads,
                             .queries = q.length,
                             .keys = v.length,
                             .size = q.size,
                             .value_size = v.size,
                             .scale = ig_attr_float(node, "scale"),
                             .zero_nan_rows = ig_attr_int(node, "zero_nan_rows"),
                             .mask_replaces = ig_attr_int(node, "mask_replaces"),
                             .mask = launch->in[MASK]};
    if (launch->in[MASK]) ig_view_strides(launch->in[MASK], 4, a->plan.mask_strides);
    ig_plan_attending(&a->plan, launch);
}

static bool fits_rounded(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[Q], IG_ONLY(IG_FLOAT32));
}

static void prepare_rounded(ig_launch *launch, ig_arena *arena) {
    prepare_attention(launch, arena);
    attention *a = launch->state;
    ig_attention_programs *programs = IG_NEW(arena, ig_attention_programs, 1);
    ig_get_attention_programs(launch->node, programs);
    a->plan.programs = programs;
    a->plan.scale = 1;
}

static ig_head_rows rows_of(const attention *a, const ig_tensor *tensor, int64_t size) {
    ig_head_rows rows = ig_head_rows_of(tensor, size);
    if (!a->sequence_first || tensor->rank == 4) return rows;
    return (ig_head_rows){rows.data, rows.row_step, rows.head_step, rows.batch_step};
}

static ig_status run_attention(const ig_launch *launch) {
    const attention *a = launch->state;
    ig_attending run = a->plan;
    run.q = rows_of(a, launch->in[Q], run.size);
    run.k = rows_of(a, launch->in[K], run.size);
    run.v = rows_of(a, launch->in[V], run.value_size);
    run.y = rows_of(a, launch->out[0], run.value_size);
    run.launch = launch;
    ig_attend_heads(&run);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_attention_tactics)[] = {
    {.name = "attention",
     .op = "Attention",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_ALL_PORTS,
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_attention,
     .prepare = prepare_attention,
     .run = run_attention},
    {.name = "rounded_attention",
     .op = "RoundedAttention",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_ALL_PORTS,
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_rounded,
     .prepare = prepare_rounded,
     .run = run_attention},
    {0},
};
