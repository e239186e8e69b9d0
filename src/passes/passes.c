/* The driver: sweeps over a graph, offering each node to the rules of a stage. */
#include "passes/passes.h"

#include "graph/infer.h"
#include "passes/codes.h"
#include "passes/precision.h"
#include "passes/rules.h"

#define FAMILIES(...) ((const ig_rule *const[]){__VA_ARGS__, NULL})
#define SIMPLIFY ig_fold_rules, ig_no_op_rules, ig_movement_rules

typedef struct stage {
    const ig_rule *const *families;
    /* These are also offered the nodes that inference could tell nothing of. May be NULL. */
    const ig_rule *const *untyped_families;
    bool infers;
    /* Fusion moves nodes and changes the inputs of those already seen, so it does not merge. */
    bool merges_repeats;
    bool backward;
} stage;

/* Shapes settle first, and the nodes that only read them vanish. */
static const stage inference = {FAMILIES(SIMPLIFY),
                                FAMILIES(ig_branch_rules, ig_rank_rules, ig_sequence_rules),
                                .infers = true, .merges_repeats = true};

/* Patterns are then recognised as exporters spell them, before the layout changes; and fusion takes
 * what is left. */
static const stage pattern_stages[] = {
    {FAMILIES(SIMPLIFY, ig_lowering_rules, ig_einsum_rules, ig_activation_rules, ig_norm_rules,
              ig_attention_rules, ig_attention_operator_rules, ig_packing_rules, ig_selection_rules,
              ig_padding_rules),
     .merges_repeats = true},
    {FAMILIES(SIMPLIFY, ig_product_rules, ig_layout_rules, ig_follow_rules, ig_follow_reshape_rules,
              ig_padding_rules, ig_affine_rules, ig_norm_rules, ig_selection_rules),
     .merges_repeats = true},
};
/* What only the host has kernels for comes between the patterns and fusion. */
static const stage host_patterns = {FAMILIES(SIMPLIFY, ig_rotary_rules, ig_head_rules),
                                    .merges_repeats = true};
static const stage fusion_stages[] = {
    {FAMILIES(SIMPLIFY, ig_downsampling_rules, ig_upsampling_rules, ig_trivial_transpose_rules),
     .merges_repeats = true},
    {FAMILIES(ig_epilogue_rules), .backward = false},
    {FAMILIES(ig_program_rules), .backward = true},
};

/* For 8-bit tensors. The first comes ahead of the patterns, and the others ahead of fusion. */
static const stage code_lowering = {
    FAMILIES(SIMPLIFY, ig_code_rules, ig_integer_product_rules, ig_hoisting_rules),
    .merges_repeats = true};
static const stage code_stages[] = {
    {FAMILIES(SIMPLIFY, ig_quantized_layer_rules, ig_hoisting_rules), .merges_repeats = true},
    {FAMILIES(SIMPLIFY, ig_leftover_code_rules, ig_affine_rules, ig_hoisting_rules),
     .merges_repeats = true},
};
static const stage hoisting = {FAMILIES(SIMPLIFY, ig_hoisting_rules), .merges_repeats = true};

/* On a device, this comes before float16 is widened and after it is narrowed again. */
static const stage conversions = {
    FAMILIES(ig_fold_rules, ig_no_op_rules, ig_conversion_rules, ig_statistics_cast_rules),
    .backward = false};

/* On the CPU, these come before 16-bit floats are widened, after that, and last of all. */
static const stage statistics_casts = {FAMILIES(ig_statistics_cast_rules), .backward = false};
static const stage widened_stages[] = {
    {FAMILIES(ig_region_edge_rules, ig_coded_weight_rules), .backward = false},
    {FAMILIES(ig_widened_weight_rules), .backward = false},
};
static const stage half_weights = {FAMILIES(ig_half_weight_rules), .backward = false};

static const stage siblings = {FAMILIES(ig_sibling_rules), .backward = false};
static const stage neighbours = {FAMILIES(ig_neighbour_rules), .backward = true};
static const stage projections = {FAMILIES(ig_projection_rules), .backward = false};
static const stage resampling = {FAMILIES(ig_resampling_rules), .backward = false};

/* On a device, these come last, and see float16. */
static const stage device_stages[] = {
    {FAMILIES(ig_sibling_rules, ig_column_rules), .backward = false},
    {FAMILIES(ig_kernel_rules), .backward = true},
};

/* Real graphs take a few. The limit ends a sweep in which rules undo each other's work, and the
 * graph is right wherever it ends. Folding only shrinks, so the first stage needs none. */
enum { MAX_REWRITES_PER_VALUE = 64 };

/* What every sweep of one optimization shares. */
typedef struct job {
    const ig_pass_options *options;
    const ig_logger *log;
    ig_arena *folded;
} job;

typedef struct sweep {
    const stage *stage;
    const job *job;
    bool in_body;
    ig_patch patch;
    ig_map seen;
} sweep;

static ig_status run_stage(ig_graph *g, const stage *current, const job *j, bool in_body);

/* A body may never run, so a node of it that is refused is left to fail if it does. */
static ig_status infer(const sweep *s, ig_node *node) {
    ig_status status = ig_infer_node(node);
    if (!status || !s->in_body || ig_status_code(status) == IG_NO_MEMORY) return status;
    ig_status_free(status);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) node->out[i]->fact = (ig_fact){.type = ig_unknown_type()};
    return IG_OK;
}

/* Rules trust the attributes of a node that inference has accepted. */
static bool is_typed(const ig_node *node) {
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && ig_type_at(node->out[i])->dtype == IG_UNDEFINED) return false;
    return true;
}

static bool finish(sweep *s, const char *rule, const ig_node *root) {
    if (!ig_finish_patch(&s->patch)) return false;
    ig_names *names = s->job->options->names;
    for (size_t i = 0; names && !s->in_body && i < s->patch.replacements.count; i++)
        ig_trace_name(names, s->patch.replacements.items[i].with);
    ig_log(s->job->log, IG_LOG_VERBOSE, "rule %s rewrote node '%s' (%s)", rule, root->name,
           root->op->name);
    return true;
}

static bool apply_first_match(sweep *s, const ig_rule *const *families, ig_node *node) {
    for (; families && *families; families++) {
        for (const ig_rule *rule = *families; rule->name && !s->patch.out_of_memory; rule++) {
            if (rule->roots && !ig_is_any(node, rule->roots)) continue;
            ig_begin_patch(&s->patch, node);
            rule->propose(&s->patch, node);
            if (finish(s, rule->name, node)) return true;
        }
    }
    return false;
}

static bool rewrite(sweep *s, ig_node *node) {
    if (apply_first_match(s, s->stage->untyped_families, node)) return true;
    if (is_typed(node) && apply_first_match(s, s->stage->families, node)) return true;
    if (!s->stage->merges_repeats) return false;
    ig_begin_patch(&s->patch, node);
    ig_propose_repeat(&s->patch, node, &s->seen);
    return finish(s, "repeated-node", node);
}

static ig_status sweep_bodies(const sweep *s, ig_node *node) {
    if (!ig_has_bodies(node)) return IG_OK;
    for (size_t i = 0; i < node->attrs.count; i++) {
        const ig_attr *attr = &node->attrs.items[i];
        if (attr->kind == IG_ATTR_GRAPH) IG_TRY(run_stage(attr->graph, s->stage, s->job, true));
    }
    ig_drop_unused_captures(node);
    /* Folding may have told more of the results. */
    return s->stage->infers ? infer(s, node) : IG_OK;
}

/* The neighbour that is still in the graph. */
static ig_node *step(ig_node *node, bool backward) {
    do node = backward ? node->previous : node->next;
    while (node && !node->graph);
    return node;
}

/* Where to go on after a rewrite: at the nodes that now stand in the root's place. */
static ig_node *resume(const sweep *s, ig_node *root) {
    const ig_patch *p = &s->patch;
    if (!s->stage->backward && p->anchor == root)
        for (size_t i = 0; i < p->added.count; i++)
            if (p->added.items[i]->graph) return p->added.items[i];
    return step(root, s->stage->backward);
}

static ig_status run_stage(ig_graph *g, const stage *current, const job *j, bool in_body) {
    sweep s = {.stage = current,
               .job = j,
               .in_body = in_body,
               .patch = {.options = j->options, .folded = j->folded}};
    ig_remove_dead_nodes(g);
    ig_node *node = current->backward ? g->last : g->first;
    int64_t rewrites_left = MAX_REWRITES_PER_VALUE * (int64_t)g->value_count;
    while (node && (rewrites_left > 0 || current->infers)) {
        if (current->infers) {
            ig_push_constant_captures(node);
            IG_TRY(infer(&s, node));
        }
        bool rewritten = rewrite(&s, node);
        rewrites_left -= rewritten;
        if (s.patch.refusal) return ig_fail(IG_NO_MEMORY, "%s", s.patch.refusal);
        if (s.patch.out_of_memory) return ig_no_memory();
        if (!rewritten) IG_TRY(sweep_bodies(&s, node));
        node = rewritten ? resume(&s, node) : step(node, current->backward);
    }
    ig_remove_dead_nodes(g);
    return IG_OK;
}

static ig_status run_stages(ig_graph *g, const stage *list, size_t count, const job *j) {
    for (size_t i = 0; i < count; i++) IG_TRY(run_stage(g, &list[i], j, false));
    return IG_OK;
}

static ig_status quantize_float_layers(ig_graph *g, const job *j) {
    ig_quantize_layers(g, j->options, j->log);
    IG_TRY(run_stage(g, &hoisting, j, false));
    ig_share_codes(g);
    return IG_OK;
}

/* A model that has quantized itself gets no further rounding. */
static ig_status fuse(ig_graph *g, const job *j) {
    bool has_codes = j->options->layer_cost && ig_is_quantized_graph(g);
    if (has_codes) IG_TRY(run_stage(g, &code_lowering, j, false));
    IG_TRY(run_stages(g, pattern_stages, IG_COUNT_OF(pattern_stages), j));
    if (has_codes)
        IG_TRY(run_stages(g, code_stages, IG_COUNT_OF(code_stages), j));
    else if (j->options->layer_cost && j->options->int8.count)
        IG_TRY(quantize_float_layers(g, j));
    if (!j->options->for_device) IG_TRY(run_stage(g, &host_patterns, j, false));
    IG_TRY(run_stages(g, fusion_stages, IG_COUNT_OF(fusion_stages), j));
    ig_untangle_int8_origins(g, &j->options->int8);
    return IG_OK;
}

static ig_status optimize_for_cpu(ig_graph *g, const job *j) {
    IG_TRY(run_stage(g, &statistics_casts, j, false));
    ig_widen_for_good(g);
    IG_TRY(run_stages(g, widened_stages, IG_COUNT_OF(widened_stages), j));
    ig_forget_region_edges(g);
    IG_TRY(fuse(g, j));
    IG_TRY(run_stage(g, &half_weights, j, false));
    IG_TRY(run_stage(g, &siblings, j, false));
    IG_TRY(run_stage(g, &neighbours, j, false));
    IG_TRY(run_stage(g, &projections, j, false));
    return run_stage(g, &resampling, j, false);
}

ig_status ig_optimize(ig_graph *g, const ig_pass_options *options, const ig_logger *log) {
    const job *j = &(job){options, log, ig_folding_arena(g)};
    if (options->int8.count) ig_tag_int8_layers(g, &options->int8);
    IG_TRY(run_stage(g, &inference, j, false));
    if (options->names) ig_record_names(options->names, g);
    if (!options->for_device) return optimize_for_cpu(g, j);
    IG_TRY(run_stage(g, &conversions, j, false));
    ig_widen_regions(g);
    IG_TRY(fuse(g, j));
    ig_narrow_regions(g, options);
    IG_TRY(run_stage(g, &conversions, j, false));
    return run_stages(g, device_stages, IG_COUNT_OF(device_stages), j);
}
