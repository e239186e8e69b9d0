/* Finding the floats at which each output can be judged.
 *
 * After a discrete choice, such as a TopK, the slightest rounding may reorder or resize everything,
 * and so may a random number. Such a value, like an integer, says nothing of how large the error
 * is, so the search goes back from it to the floats that the choice was made on. */
#include "api/accuracy/survey.h"

#include "passes/codes.h"
#include "passes/names.h"
#include "passes/precision.h"

#define CHOOSERS "ArgMax ArgMin TopK NonMaxSuppression NonZero Unique Compress Hardmax"
#define STEPS "Floor Ceil Round Sign"

typedef enum nature { EXACT, ROUNDED, CHOSEN } nature;

typedef struct surveyor {
    ig_survey *survey;
    ig_arena *arena;
    const nature *natures; /* both by value id */
    size_t *reached_by;    /* the last output to get there, counted from 1 */
} surveyor;

static const ig_graph *body_of(const ig_node *node, size_t attr) {
    return node->attrs.items[attr].kind == IG_ATTR_GRAPH ? node->attrs.items[attr].graph : NULL;
}

/* Narrower types start at these, and other layers only follow. Where inference could tell nothing,
 * folding may yet. */
static bool may_round(const ig_node *node) {
    if (ig_is_op(node, "Gather")) return node->in[0]->fact.constant && ig_is_float32(node->in[0]);
    if (ig_role_of(node, IG_FLOAT32) == IG_ROLE_MULTIPLIES) return true;
    return ig_is_any(node, "Conv ConvTranspose MatMul Gemm Einsum LSTM GRU") &&
           ig_dtype_in(ig_type_at(node->in[0])->dtype, IG_ONLY(IG_UNDEFINED) | IG_ONLY(IG_FLOAT32));
}

/* ---- Forward: what rounding can do to each value ---- */

static nature worse(nature a, nature b) {
    return a > b ? a : b;
}

static const nature *survey_nodes(surveyor *s, const ig_graph *g, nature of_inputs);

static nature nature_of_bodies(surveyor *s, const ig_node *node, nature of_inputs) {
    nature found = of_inputs;
    for (size_t a = 0; a < node->attrs.count; a++) {
        const ig_graph *body = body_of(node, a);
        const nature *inner = body ? survey_nodes(s, body, of_inputs) : NULL;
        for (size_t i = 0; body && i < body->outputs.count; i++)
            found = worse(found, inner[body->outputs.items[i].value->id]);
    }
    return found;
}

static nature nature_of(surveyor *s, const ig_node *node, const nature *natures) {
    /* Dropout is random only in training. */
    if (node->op->flags & IG_OP_RANDOM && !ig_is_op(node, "Dropout")) return CHOSEN;
    nature found = may_round(node) ? ROUNDED : EXACT;
    for (int i = 0; i < node->in_count; i++) {
        nature given = node->in[i] ? natures[node->in[i]->id] : EXACT;
        bool is_size = node->in[i] && ig_reads_value(node->op, i);
        bool chooses = given == ROUNDED && (is_size || ig_is_any(node, CHOOSERS));
        found = worse(found, chooses ? CHOSEN : given);
    }
    if (node->op->flags & IG_OP_READS_SHAPES) return found == CHOSEN ? CHOSEN : EXACT;
    return nature_of_bodies(s, node, found);
}

static const nature *survey_nodes(surveyor *s, const ig_graph *g, nature of_inputs) {
    nature *natures = IG_NEW(s->arena, nature, g->value_count);
    for (size_t i = 0; i < g->inputs.count; i++)
        if (ig_is_float(ig_type_at(g->inputs.items[i])->dtype))
            natures[g->inputs.items[i]->id] = of_inputs;
    for (const ig_node *node = g->first; node; node = node->next) {
        nature found = nature_of(s, node, natures);
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i]) natures[node->out[i]->id] = found;
        s->survey->can_narrow |= may_round(node);
        ig_map_set(s->arena, &s->survey->nodes, node->name, (void *)node);
    }
    return natures;
}

/* ---- Backward: from an output to its probes ---- */

/* Whether it holds whole numbers that were floats, or integers, a moment ago. */
static bool is_stepped(const ig_value *value) {
    const ig_node *node = value->producer;
    while (ig_is_any(node, "Identity Transpose " IG_RESHAPES)) node = node->in[0]->producer;
    if (ig_is_any(node, "Cast")) return !ig_is_float(ig_type_at(node->in[0])->dtype);
    return ig_is_any(node, STEPS);
}

static bool can_be_judged(const surveyor *s, const ig_value *value, ig_dtype dtype) {
    const ig_type *type = ig_type_at(value);
    return type->kind == IG_TENSOR && !type->optional && ig_dtype_in(dtype, IG_FLOATS) &&
           s->natures[value->id] != CHOSEN && !is_stepped(value);
}

static void note_unseen(surveyor *s, const ig_node *node) {
    if (may_round(node)) IG_PUSH(s->arena, s->survey->unseen, node->name);
    for (size_t a = 0; a < node->attrs.count; a++)
        for (const ig_node *inner = body_of(node, a) ? body_of(node, a)->first : NULL; inner;
             inner = inner->next)
            note_unseen(s, inner);
}

static void find_deciders(surveyor *s, const ig_value *result, size_t output) {
    IG_LIST(const ig_value *) pending = {0};
    IG_PUSH(s->arena, pending, result);
    while (pending.count) {
        const ig_value *value = pending.items[--pending.count];
        if (!value || s->natures[value->id] == EXACT || s->reached_by[value->id] == output + 1)
            continue;
        bool is_new = !s->reached_by[value->id];
        s->reached_by[value->id] = output + 1;
        if (value->name && can_be_judged(s, value, ig_type_at(value)->dtype)) {
            IG_PUSH(s->arena, s->survey->probes, ((ig_probe){value->name, output, value}));
            continue;
        }
        const ig_node *node = value->producer;
        if (is_new) note_unseen(s, node);
        for (int i = 0; i < node->in_count; i++) IG_PUSH(s->arena, pending, node->in[i]);
    }
}

static void find_probes(surveyor *s, const ig_graph *g, size_t index) {
    const ig_output *output = &g->outputs.items[index];
    const ig_type *type = ig_type_at(output->value);
    if (type->dtype == IG_UNDEFINED && output->declared.kind == IG_TENSOR) type = &output->declared;
    if (!type->optional && can_be_judged(s, output->value, type->dtype))
        IG_PUSH(s->arena, s->survey->probes, ((ig_probe){output->name, index, output->value}));
    else
        find_deciders(s, output->value, index);
}

void ig_survey_graph(ig_graph *g, ig_survey *survey) {
    surveyor s = {survey, g->arena, .reached_by = IG_NEW(g->arena, size_t, g->value_count)};
    survey->tensors = ig_values_by_name(g);
    survey->is_quantized = ig_is_quantized_graph(g);
    s.natures = survey_nodes(&s, g, EXACT);
    for (size_t i = 0; i < g->outputs.count; i++) find_probes(&s, g, i);
}

bool ig_is_never_negative(const ig_value *value) {
    const ig_node *node = value->producer;
    while (ig_is_any(node, "MaxPool AveragePool GlobalAveragePool GlobalMaxPool ReduceMean "
                           "Identity Transpose Slice Split " IG_RESHAPES))
        node = node->in[0]->producer;
    double least;
    if (ig_is_any(node, "Clip")) return ig_constant_scalar(ig_input(node, 1), &least) && least >= 0;
    return ig_is_any(node, "Relu Sigmoid HardSigmoid Softmax Abs Exp");
}
