/* Deciding what runs on the host and what on the device, and copying values between the two. */
#include "builder/builder.h"
#include "ops/registry.h"
#include "ops/tensor/body.h"
#include "runtime/plan.h"

enum { MOST_LAYERS_NAMED = 20 };

/* A set of places. */
typedef unsigned places;
enum { NOWHERE = 0, ON_HOST = 1 << IG_HOST, ON_DEVICE = 1 << IG_DEVICE };

typedef struct placer {
    const ig_backend *backend;
    ig_arena *scratch;
    ig_map readers; /* by graph: the places where each of its values is read */
} placer;

static bool is_plain(const ig_type *type) {
    return type->kind == IG_TENSOR && !type->optional && type->rank != IG_UNKNOWN_RANK &&
           type->dtype != IG_UNDEFINED && type->dtype != IG_STRING;
}

static bool is_small(const ig_type *type) {
    ig_tensor shape;
    return is_plain(type) && ig_type_is_static(type, &shape) && ig_count(&shape) <= IG_MAX_TRACKED;
}

static bool is_few_integers(const ig_type *type) {
    return is_small(type) && ig_dtype_in(type->dtype, IG_INTEGERS | IG_ONLY(IG_BOOL));
}

static bool all_are(bool (*test)(const ig_type *), ig_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i] && !test(&values[i]->fact.type)) return false;
    return true;
}

bool ig_suits_device(const ig_node *node) {
    return !(node->op->flags & IG_OP_VIEW) && all_are(is_plain, node->in, node->in_count) &&
           all_are(is_plain, node->out, node->out_count);
}

bool ig_reads_on_host(const ig_tactic *tactic, const ig_node *node, int input) {
    bool packed = tactic->pack && ig_has_port(tactic->packed_inputs, input);
    return ig_reads_value(node->op, input) || ig_has_port(tactic->host_inputs, input) ||
           (packed && node->in[input]->fact.constant);
}

/* What a body calls the node's captured `input`. */
static ig_value *captured_as(const ig_graph *body, const ig_node *node, int input) {
    return body->inputs.items[body->inputs.count - (size_t)(node->in_count - input)];
}

static bool is_captured(const ig_node *node, int input) {
    return input >= node->in_count - node->captures;
}

/* ---- Arithmetic on sizes ---- */

static bool may_be_shape_work(const ig_node *node) {
    return !(node->op->flags & (IG_OP_RANDOM | IG_OP_SIZES_ITSELF));
}

static bool follows_from_sizes(const ig_node *node, const bool *is_size) {
    if (!may_be_shape_work(node) || !all_are(is_small, node->out, node->out_count)) return false;
    if (node->op->flags & IG_OP_READS_SHAPES) return true;
    bool any = false;
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || node->in[i]->fact.constant) continue;
        if (!is_size[node->in[i]->id]) return false;
        any = true;
    }
    return any;
}

/* `is_size` is by value id, and set for the inputs. */
static void mark_shape_work(ig_graph *g, bool *is_size) {
    for (ig_node *node = g->first; node; node = node->next) {
        if (follows_from_sizes(node, is_size)) node->tactic = IG_SHAPE_TACTIC;
        for (int i = 0; node->tactic && i < node->out_count; i++)
            if (node->out[i]) is_size[node->out[i]->id] = true;
        for (size_t a = 0; a < node->attrs.count; a++) {
            ig_graph *body = ig_planned_body(node, a);
            if (!body) continue;
            bool *inner = IG_NEW(g->arena, bool, body->value_count);
            for (int i = node->in_count - node->captures; i < node->in_count; i++)
                inner[captured_as(body, node, i)->id] = is_size[node->in[i]->id];
            mark_shape_work(body, inner);
        }
    }
}

void ig_mark_shape_work(ig_graph *g) {
    mark_shape_work(g, IG_NEW(g->arena, bool, g->value_count));
}

/* Counters, conditions and sizes that depend on data, when only the host has a use for them. */
static bool only_steers(const ig_node *node, const places *readers) {
    places all = NOWHERE;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) all |= readers[node->out[i]->id];
    return all == ON_HOST && may_be_shape_work(node) &&
           all_are(is_few_integers, node->in, node->in_count) &&
           all_are(is_few_integers, node->out, node->out_count);
}

/* ---- What control flow keeps on the device ---- */

static const ig_tactic *tactic_of(const placer *p, const ig_node *node) {
    return node->tactic ? ig_find_tactic(p->backend, node->tactic) : NULL;
}

/* The values that a node passes on whole. They are its first outputs, and for a loop also inputs of
 * both the node and its body. */
static ig_carried passed_on(const ig_node *node) {
    int given = node->in_count - node->captures;
    if (ig_is_op(node, "Loop")) return (ig_carried){given - 2, .first_input = 2, .first_output = 1};
    if (ig_is_op(node, "Scan"))
        return (ig_carried){
            .count = given - (int)ig_min(ig_max(ig_attr_int(node, "num_scan_inputs"), 0), given)};
    return (ig_carried){ig_is_op(node, "If") ? node->out_count : 0, .first_input = node->in_count};
}

static bool is_plain_value(ig_value *const *values, size_t count, int index) {
    return (size_t)index < count && values[index] && is_plain(&values[index]->fact.type);
}

static bool passes_on_device(const placer *p, const ig_node *node, int which);

static bool is_computed_on_device(const placer *p, const ig_value *value) {
    while (value->producer && (value->producer->op->flags & IG_OP_VIEW))
        value = value->producer->in[0];
    const ig_node *producer = value->producer;
    return producer &&
           (tactic_of(p, producer) || passes_on_device(p, producer, value->output_index));
}

/* Whether the device holds that one of the values that the node passes on. */
static bool passes_on_device(const placer *p, const ig_node *node, int which) {
    ig_carried passed = passed_on(node);
    if (which < 0 || which >= passed.count) return false;
    int input = passed.first_input + which, output = passed.first_output + which;
    bool loops = input < node->in_count, computed = false;
    if (which < node->out_count && !all_are(is_plain, &node->out[which], 1)) return false;
    if (loops && !is_plain_value(node->in, (size_t)node->in_count, input)) return false;
    for (size_t a = 0; a < node->attrs.count; a++) {
        const ig_graph *body = ig_planned_body(node, a);
        if (!body) continue;
        if ((size_t)output >= body->outputs.count) return false;
        const ig_value *result = body->outputs.items[output].value;
        if (!is_plain(&result->fact.type) || is_few_integers(&result->fact.type)) return false;
        if (loops && !is_plain_value(body->inputs.items, body->inputs.count, input)) return false;
        computed = computed || is_computed_on_device(p, result);
    }
    return computed;
}

static bool takes_on_device(const placer *p, const ig_node *node, int input) {
    return passes_on_device(p, node, input - passed_on(node).first_input);
}

/* Where a body of `owner` must leave an output. The caller takes the main graph's from anywhere. */
static places needed_by_owner(const placer *p, const ig_node *owner, int output) {
    if (!owner) return NOWHERE;
    return passes_on_device(p, owner, output - passed_on(owner).first_output) ? ON_DEVICE : ON_HOST;
}

/* ---- Where each value is read ---- */

static const places *readers_in(const placer *p, const ig_graph *g) {
    return ig_map_get(&p->readers, &g, sizeof(ig_graph *));
}

/* A value that the host fills, but that may start out on the device instead. */
static ig_place best_start(const ig_value *value, places readers) {
    bool device = readers == ON_DEVICE || ((readers & ON_DEVICE) && !is_small(&value->fact.type));
    return device && is_plain(&value->fact.type) ? IG_DEVICE : IG_HOST;
}

static places needed_by_bodies(const placer *p, const ig_node *node, int input) {
    places all = NOWHERE;
    for (size_t a = 0; a < node->attrs.count; a++) {
        const ig_graph *body = ig_planned_body(node, a);
        if (body) all |= readers_in(p, body)[captured_as(body, node, input)->id];
    }
    return all ? 1U << best_start(node->in[input], all) : NOWHERE;
}

/* Where the node must find an input: in one place, or NOWHERE if any will do. */
static places needed(const placer *p, const ig_node *node, const ig_tactic *tactic, int input) {
    if (node->op->flags & IG_OP_READS_SHAPES) return NOWHERE;
    if (is_captured(node, input)) return needed_by_bodies(p, node, input);
    if ((node->op->flags & IG_OP_VIEW) && input == 0) return NOWHERE;
    bool device = tactic ? !ig_reads_on_host(tactic, node, input) : takes_on_device(p, node, input);
    return device ? ON_DEVICE : ON_HOST;
}

static void find_readers(placer *p, const ig_graph *g, const ig_node *owner) {
    places *readers = IG_NEW(p->scratch, places, g->value_count);
    ig_map_put(p->scratch, &p->readers, ig_duplicate(p->scratch, &g, sizeof(ig_graph *)),
               sizeof(ig_graph *), readers);
    for (size_t i = 0; i < g->outputs.count; i++)
        readers[g->outputs.items[i].value->id] |= needed_by_owner(p, owner, (int)i);
    for (ig_node *node = g->last; node; node = node->previous) {
        for (size_t a = 0; a < node->attrs.count; a++)
            if (ig_planned_body(node, a)) find_readers(p, ig_planned_body(node, a), node);
        if (only_steers(node, readers)) node->tactic = IG_SHAPE_TACTIC;
        const ig_tactic *tactic = tactic_of(p, node);
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i]) readers[node->in[i]->id] |= needed(p, node, tactic, i);
        if (node->op->flags & IG_OP_VIEW) readers[node->in[0]->id] |= readers[node->out[0]->id];
    }
}

/* ---- Copies ---- */

static ig_value *add_copy(ig_graph *g, ig_node *before, ig_value *value, ig_place to) {
    ig_node *copy = ig_add_node(g, before, ig_fused_op("Copy"), &value, 1, 1);
    const char *name = value->name       ? value->name
                       : value->producer ? value->producer->name
                                         : "input";
    copy->name = ig_format(g->arena, "%s to the %s", name, to == IG_HOST ? "host" : "device");
    copy->origins.count = 0;
    copy->out[0]->name = value->name;
    copy->out[0]->fact.type = value->fact.type;
    return copy->out[0];
}

/* The value where it is needed. `twins` holds, by id, those that have been made. */
static ig_value *bring(ig_graph *g, ig_value **twins, ig_node *before, ig_value *value,
                       places where) {
    ig_place to = where == ON_DEVICE ? IG_DEVICE : IG_HOST;
    if (!where || value->place == to) return value;
    ig_value **twin = &twins[value->id];
    if (*twin) return *twin;
    *twin = value->fact.constant ? ig_add_constant(g, value->name, value->fact.constant)
                                 : add_copy(g, before, value, to);
    (*twin)->place = to;
    (*twin)->quantization = value->quantization;
    return *twin;
}

static void place_inputs(const placer *p, ig_node *node, const ig_tactic *tactic,
                         ig_value **twins) {
    for (int i = 0; i < node->in_count; i++) {
        ig_value *input = node->in[i];
        if (!input) continue;
        places where = needed(p, node, tactic, i);
        /* A weight is on the device once, not copied there for each run. */
        if ((node->op->flags & IG_OP_VIEW) && i == 0 && input->fact.constant)
            where = 1U << best_start(input, readers_in(p, node->graph)[node->out[0]->id]);
        ig_set_input(node, i, bring(node->graph, twins, node, input, where));
    }
}

static void place_outputs(const placer *p, const ig_node *node, const ig_tactic *tactic) {
    bool views_device = (node->op->flags & IG_OP_VIEW) && node->in[0]->place == IG_DEVICE;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && (tactic || views_device || passes_on_device(p, node, i)))
            node->out[i]->place = IG_DEVICE;
}

static void place_graph(const placer *p, ig_graph *g, const ig_node *owner);

static void place_body(const placer *p, ig_graph *body, const ig_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        if (is_captured(node, i))
            captured_as(body, node, i)->place = node->in[i]->place;
        else if (takes_on_device(p, node, i))
            body->inputs.items[i]->place = IG_DEVICE;
    }
    place_graph(p, body, node);
}

/* Its inputs have their places. */
static void place_graph(const placer *p, ig_graph *g, const ig_node *owner) {
    ig_value **twins = IG_NEW(p->scratch, ig_value *, g->value_count);
    for (ig_node *node = g->first; node; node = node->next) {
        const ig_tactic *tactic = tactic_of(p, node);
        place_inputs(p, node, tactic, twins);
        place_outputs(p, node, tactic);
        for (size_t a = 0; a < node->attrs.count; a++)
            if (ig_planned_body(node, a)) place_body(p, ig_planned_body(node, a), node);
    }
    for (int i = 0; i < (int)g->outputs.count; i++) {
        ig_value *result = g->outputs.items[i].value;
        ig_set_graph_output(g, i, bring(g, twins, NULL, result, needed_by_owner(p, owner, i)));
    }
}

static void name_host_layers(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes) {
    const char *names = "";
    size_t count = 0;
    for (size_t i = 0; i < nodes->count; i++) {
        const ig_node *node = nodes->items[i];
        if (node->tactic || ig_clerical_work(node, build->backend) || ++count > MOST_LAYERS_NAMED)
            continue;
        names = ig_format(scratch, "%s%s'%s' (%s)", names, *names ? ", " : "", node->name,
                          node->op->name);
    }
    if (count > MOST_LAYERS_NAMED)
        names = ig_format(scratch, "%s and %zu more", names, count - MOST_LAYERS_NAMED);
    if (count)
        ig_log(&build->log, IG_LOG_WARNING, "%zu %s on the host, for want of a kernel for %s: %s",
               count, count == 1 ? "layer runs" : "layers run", build->backend->target, names);
}

void ig_note_slow_types(const ig_build *build, const ig_nodes *nodes) {
    if (!ig_dtype_in(IG_BFLOAT16, build->backend->slow_types)) return;
    bool is_used = false;
    for (size_t i = 0; i < nodes->count; i++) {
        const ig_node *node = nodes->items[i];
        is_used |= node->out_count && node->out[0] && node->out[0]->fact.type.dtype == IG_BFLOAT16;
    }
    if (is_used || ig_dtype_in(IG_BFLOAT16, build->settings.precision.policy.allowed))
        ig_log(&build->log, IG_LOG_WARNING,
               "%s has no tensor cores for bfloat16, which need sm_80: %s", build->backend->target,
               is_used ? "such layers run at the speed of float32" : "no layer is given that type");
}

void ig_place_values(const ig_build *build, ig_graph *g, const ig_nodes *nodes) {
    placer p = {.backend = build->backend, .scratch = g->arena};
    find_readers(&p, g, NULL);
    for (size_t i = 0; i < g->inputs.count; i++) {
        ig_value *input = g->inputs.items[i];
        input->place = best_start(input, readers_in(&p, g)[input->id]);
    }
    place_graph(&p, g, NULL);
    name_host_layers(build, g->arena, nodes);
}
