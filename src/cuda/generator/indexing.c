/* The operators that pick elements by the data, or that make them from their position. */
#include "cuda/generator/generator.h"

enum { DATA, INDICES };

/* ---- Gathers ---- */

/* Counts an index from the start of an axis of the data. A bad one is reported, and gives -1. */
static const char *checked_index(ig_generator *g, const ig_node *node, const char *const *at,
                                 int axis) {
    const char *index = ig_term_at(g, node->in[INDICES], at, IG_NO_LANES);
    const char *size = ig_axis_size(g, node->in[DATA], axis).wide;
    return ig_let(g, "Index", ig_say(g, "checked_index(args.fault, %s, %s)", index, size));
}

/* The data at `at` where `condition` holds, and else zero. */
static const char *data_if(ig_generator *g, const ig_value *value, const ig_position *p,
                           const char *condition, const ig_position *source) {
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    size_t block = ig_open_block(g, ig_say(g, "if (%s)", condition));
    ig_assign_term(g, p, term, ig_term_at(g, value->producer->in[DATA], source->at, source->lanes));
    ig_close_block(g, block);
    return term;
}

/* Has `count` axes of the source, from `to` on, follow those of `p` from `from` on. */
static void follow_axes(ig_position *source, int to, const ig_position *p, int from, int count) {
    for (int i = 0; i < count; i++) {
        source->at[to + i] = p->at[from + i];
        if (p->lanes == from + i) source->lanes = to + i;
    }
}

static const char *gather_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    int rank = ig_value_rank(node->in[DATA]), axis = ig_axis(ig_attr_int(node, "axis"), rank);
    int after = axis + ig_value_rank(node->in[INDICES]);
    if (p->lanes >= axis && p->lanes < after) return ig_term_by_lane(g, value, p);
    ig_position source = {.lanes = IG_NO_LANES};
    follow_axes(&source, 0, p, 0, axis);
    follow_axes(&source, axis + 1, p, after, rank - axis - 1);
    source.at[axis] = checked_index(g, node, p->at + axis, axis);
    return data_if(g, value, p, ig_say(g, "%s >= 0", source.at[axis]), &source);
}

static const char *gather_elements_term(ig_generator *g, const ig_value *value,
                                        const ig_position *p) {
    if (p->lanes != IG_NO_LANES) return ig_term_by_lane(g, value, p);
    int axis = ig_axis(ig_attr_int(value->producer, "axis"), ig_value_rank(value));
    ig_position source = *p;
    source.at[axis] = checked_index(g, value->producer, p->at, axis);
    return data_if(g, value, p, ig_say(g, "%s >= 0", source.at[axis]), &source);
}

static const char *gather_nd_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    int tuple_axis = ig_value_rank(node->in[INDICES]) - 1;
    if (p->lanes >= 0 && p->lanes < tuple_axis) return ig_term_by_lane(g, value, p);
    int batch = (int)ig_attr_int(node, "batch_dims"), rest = ig_value_rank(value) - tuple_axis;
    int addressed = ig_value_rank(node->in[DATA]) - rest;
    ig_position source = {.lanes = IG_NO_LANES}, tuple = *p;
    follow_axes(&source, 0, p, 0, batch);
    follow_axes(&source, addressed, p, tuple_axis, rest);
    const char *valid = "true";
    for (int axis = batch; axis < addressed; axis++) {
        tuple.at[tuple_axis] = ig_fixed(g, axis - batch).text;
        source.at[axis] = checked_index(g, node, tuple.at, axis);
        valid = ig_say(g, "%s && %s >= 0", valid, source.at[axis]);
    }
    return data_if(g, value, p, valid, &source);
}

static const char *reverse_sequence_term(ig_generator *g, const ig_value *value,
                                         const ig_position *p) {
    if (p->lanes == 0 || p->lanes == 1) return ig_term_by_lane(g, value, p);
    int time = (int)ig_attr_int(value->producer, "time_axis");
    const char *length = ig_vector_term(g, value->producer->in[1], p, 1 - time);
    ig_position source = *p;
    source.at[time] = ig_let(g, "Index",
                             ig_say(g, "reversed_step(args.fault, %s, %s, %s)", p->at[time], length,
                                    ig_axis_size(g, value, time).wide));
    return ig_term_at(g, value->producer->in[DATA], source.at, p->lanes);
}

/* ---- Masks ---- */

/* A coordinate of lane `l`. */
static const char *of_lane(ig_generator *g, const ig_position *p, int axis) {
    return p->lanes == axis ? ig_say(g, "(%s + l)", p->at[axis]) : p->at[axis];
}

/* Which diagonal of its matrix the element is on. */
static const char *diagonal(ig_generator *g, const ig_value *value, const ig_position *p) {
    int last = ig_value_rank(value) - 1;
    return ig_say(g, "%s - %s", of_lane(g, p, last), of_lane(g, p, last - 1));
}

static const char *trilu_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    const char *k = ig_input(node, 1) ? ig_element_term(g, node->in[1], "0") : "0";
    const char *x = ig_term(g, node->in[DATA], p);
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    ig_line(g, "%sif (%s %s %s) %s = %s;", ig_each_lane(p), diagonal(g, value, p),
            ig_attr_int(node, "upper") ? ">=" : "<=", k, term, x);
    return term;
}

static const char *eye_like_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const char *k = ig_fixed(g, ig_attr_int(value->producer, "k")).wide;
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    ig_line(g, "%sif (%s == %s) %s = 1;", ig_each_lane(p), diagonal(g, value, p), k, term);
    return term;
}

static const char *one_hot_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    enum { CLASSES, DEPTH, VALUES };
    const ig_node *node = value->producer;
    int rank = ig_value_rank(value), axis = ig_axis(ig_attr_int(node, "axis"), rank);
    ig_position source = {.lanes = IG_NO_LANES};
    follow_axes(&source, 0, p, 0, axis);
    follow_axes(&source, axis, p, axis + 1, rank - axis - 1);
    const char *class = ig_term_at(g, node->in[CLASSES], source.at, source.lanes);
    const char *off = ig_element_term(g, node->in[VALUES], "0");
    const char *on = ig_element_term(g, node->in[VALUES], "1");
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    const char *type = ig_working_type(g, ig_value_dtype(node->in[CLASSES]));
    const char *depth = ig_axis_size(g, value, axis).wide;
    g->needs_arithmetic = true;
    ig_assign_term(g, p, term,
                   ig_say(g, "hot_position(%s(%s), %s) == %s ? %s : %s", type, class, depth,
                          of_lane(g, p, axis), on, off));
    return term;
}

/* ---- Sequences ---- */

static const char *constant_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    (void)p;
    const ig_tensor *constant = ig_attr_tensor(value->producer, "value");
    const char *type = ig_storage_type(g, value);
    if (g->refused) return type;
    unsigned long long bits = constant ? ig_get_bits(constant, 0) : 0;
    return ig_let(g, type, ig_say(g, "bit_cast<%s>(0x%llxULL)", type, bits));
}

static const char *range_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    enum { START, LIMIT, DELTA };
    const ig_node *node = value->producer;
    const ig_tensor *const *in = ig_inputs_for(g, node);
    bool real = ig_is_float(ig_value_dtype(value)), fixed = ig_has_fixed_settings(node);
    const char *numbers[DELTA + 1];
    for (int i = START; i <= DELTA; i += DELTA) {
        numbers[i] = real ? ig_real_quantity(g, node, i, in ? ig_get(in[i], 0) : 0, fixed)
                          : ig_quantity_of(g, node, i, in ? ig_get_int(in[i], 0) : 0, fixed).wide;
    }
    const char *type = ig_storage_type(g, value), *term = ig_declare_term(g, type, p);
    const char *working = real ? "double" : "uint64_t";
    g->needs_arithmetic = true;
    ig_assign_term(g, p, term,
                   ig_say(g, "convert<%s>(%s + %s(%s) * %s)", type, numbers[START], working,
                          of_lane(g, p, 0), numbers[DELTA]));
    return term;
}

const ig_operator_rule ig_indexing_terms[] = {
    {"Gather", gather_term, false},      {"GatherElements", gather_elements_term, false},
    {"GatherND", gather_nd_term, false}, {"ReverseSequence", reverse_sequence_term, false},
    {"Trilu", trilu_term, false},        {"EyeLike", eye_like_term, false},
    {"OneHot", one_hot_term, false},     {"ConstantOfShape", constant_term, true},
    {"Range", range_term, false},        {0},
};
