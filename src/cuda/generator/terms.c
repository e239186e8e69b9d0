/* The walk from a position in a value back to the tensors in memory. */
#include <string.h>

#include "cuda/generator/generator.h"
#include "ops/fused/chain.h"

static bool is_one(const ig_value *value, int axis) {
    return ig_dim_is(value->fact.type.dim[axis], 1);
}

/* -1 if the value has one element. */
static int last_long_axis(const ig_value *value) {
    int axis = ig_value_rank(value) - 1;
    while (axis >= 0 && is_one(value, axis)) axis--;
    return axis;
}

/* ---- Positions ---- */

ig_position ig_position_at(ig_generator *g, const ig_value *value, const char *const *at,
                           int lanes) {
    ig_position p = {.id = g->names++, .lanes = lanes, .row = "0", .flat = "0"};
    bool at_origin = true;
    for (int axis = 0; axis < ig_value_rank(value); axis++) {
        p.row = p.flat;
        p.at[axis] = is_one(value, axis) ? "0" : at[axis];
        if (is_one(value, axis)) continue;
        const char *sum = at_origin ? at[axis]
                                    : ig_say(g, "%s * %s + %s", p.flat,
                                             ig_axis_size(g, value, axis).text, at[axis]);
        p.flat = ig_let(g, "Index", sum);
        at_origin = false;
    }
    return p;
}

ig_position ig_position_of_flat(ig_generator *g, const ig_value *value, const char *flat,
                                int lanes) {
    ig_position p = {.id = g->names++, .lanes = lanes, .row = "0", .flat = flat};
    int first = 0, last = ig_value_rank(value) - 1;
    while (first < last && is_one(value, first)) first++;
    const char *rest = flat;
    for (int axis = last; axis >= 0; axis--) {
        if (is_one(value, axis)) {
            p.at[axis] = "0";
        } else if (axis == first) {
            p.at[axis] = rest;
            rest = "0";
        } else {
            ig_quantity size = ig_axis_size(g, value, axis);
            const char *outer =
                ig_let(g, "Index", ig_say(g, "quotient<Index>(%s, %s)", rest, size.divisor));
            p.at[axis] = ig_let(g, "Index", ig_say(g, "%s - %s * %s", rest, outer, size.text));
            rest = outer;
        }
        if (axis == last) p.row = rest;
    }
    return p;
}

bool ig_lanes_are_flat(const ig_value *value, const ig_position *p) {
    return p->lanes == IG_FLAT_LANES || (p->lanes >= 0 && p->lanes == last_long_axis(value));
}

/* Has flat lanes run along one axis, if they never cross its end. */
static bool confine_lanes(ig_generator *g, const ig_value *value, ig_position *p) {
    if (p->lanes != IG_FLAT_LANES) return true;
    int axis = last_long_axis(value);
    if (axis < 0 || !ig_lanes_divide(g, ig_axis_size(g, value, axis))) return false;
    p->lanes = axis;
    return true;
}

/* The position of lane `l` alone. */
static ig_position position_of_lane(ig_generator *g, const ig_value *value, const ig_position *p) {
    if (p->lanes == IG_FLAT_LANES)
        return ig_position_of_flat(g, value, ig_let(g, "Index", ig_say(g, "%s + l", p->flat)),
                                   IG_NO_LANES);
    ig_position lane = *p;
    lane.at[p->lanes] = ig_let(g, "Index", ig_say(g, "%s + l", p->at[p->lanes]));
    return ig_position_at(g, value, lane.at, IG_NO_LANES);
}

static const char *broadcast_by_lane(ig_generator *g, const ig_value *operand,
                                     const ig_value *value, const ig_position *p) {
    const char *term = ig_declare_term(g, ig_storage_type(g, operand), p);
    size_t block = ig_open_block(g, "EACH_LANE");
    ig_position lane = position_of_lane(g, value, p);
    const char *element = ig_broadcast_term(g, operand, value, &lane);
    ig_line(g, "%s = %s;", term, element);
    ig_close_block(g, block);
    return term;
}

const char *ig_term_by_lane(ig_generator *g, const ig_value *value, const ig_position *p) {
    return broadcast_by_lane(g, value, value, p);
}

/* ---- Tensors in memory ---- */

/* The layer's input that a value stands for; -1 if the kernel computes it. */
static int input_of(const ig_generator *g, const ig_value *value) {
    const ig_node *layer = g->layer;
    const ig_graph *body = ig_chain_body(layer);
    for (int i = 0; i < layer->in_count; i++)
        if ((body ? body->inputs.items[i] : layer->in[i]) == value && !ig_reads_value(layer->op, i))
            return i;
    return -1;
}

static size_t find_port(ig_generator *g, int input) {
    for (size_t i = 0; i < g->ports.count; i++)
        if (g->ports.items[i].input == input) return i;
    IG_PUSH(g->arena, g->ports, ((ig_port){.input = input}));
    return g->ports.count - 1;
}

static const char *load(ig_generator *g, const ig_value *value, const ig_position *p, int input) {
    if (p->lanes != IG_NO_LANES && !ig_lanes_are_flat(value, p))
        return ig_term_by_lane(g, value, p);
    size_t port = find_port(g, input);
    const char *type = ig_storage_type(g, value), *name = ig_new_name(g, 't');
    const char *address =
        ig_say(g, "address<%s>(args.port[%zu], %s, %s)", type, port, p->flat, p->row);
    if (p->lanes == IG_NO_LANES) {
        ig_line(g, "const %s %s = *%s;", type, name, address);
        return name;
    }
    g->ports.items[port].by_lanes = true;
    ig_line(g, "const auto %s = load_pack<N>(%s);", name, address);
    return ig_say(g, "%s.at[l]", name);
}

/* ---- Operators ---- */

static const ig_operator_rule *find_rule(const ig_node *node) {
    static const ig_operator_rule *const families[] = {ig_conversion_terms, ig_movement_terms,
                                                       ig_indexing_terms, ig_resize_terms};
    for (size_t i = 0; i < IG_COUNT_OF(families); i++)
        for (const ig_operator_rule *rule = families[i]; rule->op; rule++)
            if (!strcmp(rule->op, node->op->name)) return rule;
    return ig_formula_rule(node);
}

static const char *compute(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_operator_rule *rule = value->producer ? find_rule(value->producer) : NULL;
    if (!rule) return ig_refuse(g);
    ig_position confined = *p;
    if (!rule->takes_flat_lanes && !confine_lanes(g, value, &confined))
        return ig_term_by_lane(g, value, p);
    return rule->write(g, value, &confined);
}

const char *ig_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    for (size_t i = 0; i < g->known.count; i++) {
        const ig_known_term *known = &g->known.items[i];
        if (known->value == value && known->position == p->id) return known->term;
    }
    g->dynamic |= !ig_type_is_static(&value->fact.type, NULL);
    g->largest = ig_max(g->largest, ig_count(ig_shape_for(g, value)));
    int input = input_of(g, value);
    const char *term = input >= 0 ? load(g, value, p, input) : compute(g, value, p);
    IG_PUSH(g->arena, g->known, ((ig_known_term){value, p->id, term}));
    return term;
}

const char *ig_term_at(ig_generator *g, const ig_value *value, const char *const *at, int lanes) {
    ig_position p = ig_position_at(g, value, at, lanes);
    return ig_term(g, value, &p);
}

const char *ig_element_term(ig_generator *g, const ig_value *value, const char *index) {
    ig_position p = ig_position_of_flat(g, value, index, IG_NO_LANES);
    return ig_term(g, value, &p);
}

const char *ig_vector_term(ig_generator *g, const ig_value *vector, const ig_position *p,
                           int axis) {
    if (ig_value_rank(vector) != 1) return ig_refuse(g);
    return ig_term_at(g, vector, &p->at[axis], p->lanes == axis ? 0 : IG_NO_LANES);
}

/* ---- Broadcasting ---- */

/* The operand's coordinate along an axis whose size may turn out to be 1. */
static const char *maybe_stretched(ig_generator *g, const ig_value *operand, int axis,
                                   const char *at, bool has_lanes) {
    ig_quantity size = ig_axis_size(g, operand, axis);
    /* If that is a multiple of the lanes, it is not 1. */
    if (has_lanes) ig_lanes_divide(g, size);
    return size.fixed ? at : ig_let(g, "Index", ig_say(g, "%s == 1 ? 0 : %s", size.text, at));
}

const char *ig_broadcast_term(ig_generator *g, const ig_value *operand, const ig_value *value,
                              const ig_position *p) {
    const ig_type *from = &operand->fact.type, *to = &value->fact.type;
    if (operand == value || ig_same_shape(from, to)) return ig_term(g, operand, p);
    if (last_long_axis(operand) < 0) return ig_element_term(g, operand, "0");
    if (from->rank > to->rank) return ig_refuse(g);
    ig_position confined = *p;
    if (!confine_lanes(g, value, &confined)) return broadcast_by_lane(g, operand, value, p);

    const char *at[IG_MAX_RANK] = {0};
    int lanes = IG_NO_LANES;
    for (int axis = 0; axis < from->rank; axis++) {
        int outer = axis + to->rank - from->rank;
        at[axis] = p->at[outer];
        if (is_one(operand, axis)) continue;
        if (confined.lanes == outer) lanes = axis;
        if (!ig_dim_same(from->dim[axis], to->dim[outer]))
            at[axis] = maybe_stretched(g, operand, axis, at[axis], lanes == axis);
    }
    return ig_term_at(g, operand, at, lanes);
}
