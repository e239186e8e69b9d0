/* Scan and SequenceMap: a body run once for each slice of tensors, or each item of sequences. */
#include "ops/tensor/body.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

/* ---- Scan ---- */

/* Along which axis, and which way, each scan input is read or each scan output is written. */
typedef struct courses {
    ig_ints axes, directions; /* either is empty if all its entries are 0 */
} courses;

typedef struct scan {
    ig_graph *body;
    ig_carried states;
    int input_end; /* the scan inputs lie between the states and this */
    courses inputs, outputs;
} scan;

static int64_t entry(ig_ints list, int index) {
    return list.count ? list.items[index] : 0;
}

static ig_status read_list(const ig_node *node, const char *name, int count, ig_ints *list) {
    *list = ig_attr_ints(node, name);
    if (!list->count || list->count == (size_t)count) return IG_OK;
    return IG_INVALID("%s has %zu entries, expected %d", name, list->count, count);
}

static ig_status read_courses(const ig_node *node, const char *axes, const char *directions,
                              int count, courses *result) {
    IG_TRY(read_list(node, axes, count, &result->axes));
    IG_TRY(read_list(node, directions, count, &result->directions));
    for (int i = 0; i < count; i++) {
        int64_t direction = entry(result->directions, i);
        if (direction != 0 && direction != 1)
            return IG_INVALID("%s has the entry %" PRId64 ", expected 0 or 1", directions,
                              direction);
    }
    return IG_OK;
}

static ig_status read_scan(const ig_node *node, scan *result) {
    int inputs = node->in_count - node->captures;
    int64_t scanned = ig_attr_int(node, "num_scan_inputs");
    *result = (scan){.body = ig_attr_graph(node, "body"), .input_end = inputs};
    if (scanned < 1 || scanned > inputs)
        return IG_INVALID("num_scan_inputs is %" PRId64 ", expected 1 to %d", scanned, inputs);
    int states = result->states.count = inputs - (int)scanned;
    IG_TRY(ig_check_body(node, result->body, 0, inputs, (int)ig_max(states, node->out_count)));
    IG_TRY(read_courses(node, "scan_input_axes", "scan_input_directions", (int)scanned,
                        &result->inputs));
    return read_courses(node, "scan_output_axes", "scan_output_directions",
                        (int)result->body->outputs.count - states, &result->outputs);
}

/* Turns the type of a scan input into that of its slices, and checks its length. */
static ig_status slice_type(const scan *form, int input, ig_type *type, ig_dim *length) {
    int axis;
    if (type->kind != IG_TENSOR) return IG_INVALID("scan input %d is not a tensor", input);
    if (type->rank == IG_UNKNOWN_RANK) return IG_OK;
    IG_TRY(
        ig_resolve_axis(entry(form->inputs.axes, input - form->states.count), type->rank, &axis));
    IG_TRY(ig_expect_dim(length, type->dim[axis], "the length of the scan inputs"));
    ig_remove_dim(type, axis);
    return IG_OK;
}

static ig_status scan_shape(const ig_shape_call *s) {
    int64_t mark = s->symbols->next_id;
    scan form;
    IG_TRY(read_scan(s->node, &form));
    int states = form.states.count;
    ig_dim length = IG_DIM_UNKNOWN;
    for (int i = states; i < form.input_end; i++) {
        ig_type type = s->in[i]->type;
        IG_TRY(slice_type(&form, i, &type, &length));
        ig_type_body_input(form.body, i, type);
    }
    IG_TRY(ig_infer_carried(s, form.body, form.states));
    for (int i = states; i < s->out_count; i++)
        IG_TRY(ig_type_stack(s, ig_stable_output(form.body, i, mark),
                             entry(form.outputs.axes, i - states), length, &s->out[i].type));
    return IG_OK;
}

/* Makes room for one slice of each scan input, and gives them to the body. */
static ig_status hold_slices(const scan *form, ig_trips *trips, ig_holder *slices,
                             int64_t *length) {
    const ig_call *c = trips->call;
    ig_dim common = IG_DIM_UNKNOWN;
    for (int i = form->states.count; i < form->input_end; i++) {
        ig_type type = ig_type_of(c->in[i]);
        ig_tensor layout;
        IG_TRY(ig_expect_value(c->in[i], "a scan input", IG_TENSOR, IG_ALL_TYPES));
        IG_TRY(slice_type(form, i, &type, &common));
        ig_type_is_static(&type, &layout);
        trips->inputs[i] = ig_hold(&slices[i], &layout, false, c->scratch);
    }
    *length = common.value;
    return IG_OK;
}

static int64_t position(const courses *of, int index, int64_t trip, int64_t length) {
    return entry(of->directions, index) ? length - 1 - trip : trip;
}

/* The first trip's results size the outputs; `firsts` remembers their layouts. */
static ig_status store_results(const scan *form, const ig_trips *trips, ig_tensor *firsts,
                               int64_t trip, int64_t length) {
    const ig_call *c = trips->call;
    for (int i = form->states.count, index = 0; i < c->out_count; i++, index++) {
        if (!c->out[i]) continue;
        const ig_tensor *item = trips->outputs[i];
        int64_t axis = entry(form->outputs.axes, index);
        IG_TRY(ig_expect_stackable(item, trip ? &firsts[i] : NULL));
        if (!trip) {
            ig_tensor layout;
            firsts[i] = *item;
            IG_TRY(ig_stack_layout(item, axis, length, &layout));
            IG_TRY(ig_allocate(c, i, &layout));
        }
        ig_put_part(c->out[i], ig_axis(axis, item->rank + 1),
                    position(&form->outputs, index, trip, length), item);
    }
    return IG_OK;
}

static ig_status scan_reference(const ig_call *c) {
    scan form;
    IG_TRY(read_scan(c->node, &form));
    int states = form.states.count;
    ig_trips trips = ig_start_trips(c, form.body, form.states);
    ig_holder *slices = IG_NEW(c->scratch, ig_holder, form.input_end);
    ig_tensor *firsts = IG_NEW(c->scratch, ig_tensor, c->out_count);
    int64_t length;
    IG_TRY(hold_slices(&form, &trips, slices, &length));
    for (int64_t trip = 0; trip < length; trip++) {
        for (int i = states; i < form.input_end; i++) {
            int axis = ig_axis(entry(form.inputs.axes, i - states), c->in[i]->rank);
            ig_take_part(&slices[i].tensor, c->in[i], axis,
                         position(&form.inputs, i - states, trip, length));
        }
        IG_TRY(ig_run_trip(&trips, trip));
        IG_TRY(store_results(&form, &trips, firsts, trip, length));
    }
    for (int i = states; !length && i < c->out_count; i++)
        if (c->out[i]) IG_TRY(ig_emit_empty_stack(&trips, i, entry(form.outputs.axes, i - states)));
    return ig_emit_carried(&trips);
}

/* ---- SequenceMap ---- */

static ig_status read_map(const ig_node *node, ig_graph **body, int *inputs) {
    *body = ig_attr_graph(node, "body");
    *inputs = node->in_count - node->captures;
    return ig_check_body(node, *body, 0, *inputs, node->out_count);
}

static ig_status sequence_map_shape(const ig_shape_call *s) {
    ig_graph *body;
    int inputs;
    IG_TRY(read_map(s->node, &body, &inputs));
    for (int i = 0; i < inputs; i++) {
        ig_type type = s->in[i]->type;
        type.kind = IG_TENSOR;
        ig_type_body_input(body, i, type);
    }
    IG_TRY(ig_infer_with_captures(s, body));
    for (int i = 0; i < s->out_count; i++) {
        s->out[i].type.kind = IG_SEQUENCE;
        s->out[i].type.dtype = body->outputs.items[i].value->fact.type.dtype;
    }
    return IG_OK;
}

/* The first item gives an output its element type. */
static ig_status store_item(const ig_call *c, int output, int64_t index, const ig_tensor *item) {
    IG_TRY(ig_expect_value(item, "an output of the subgraph", IG_TENSOR,
                           index ? IG_ONLY(c->out[output]->dtype) : IG_ALL_TYPES));
    if (!index) IG_TRY(ig_allocate_sequence(c, output, item->dtype, c->in[0]->dim[0]));
    ig_items(c->out[output])[index] = ig_clone_tensor(c->lasting, item);
    return IG_OK;
}

static ig_status sequence_map_reference(const ig_call *c) {
    ig_graph *body;
    int inputs;
    IG_TRY(read_map(c->node, &body, &inputs));
    int64_t length = c->in[0]->dim[0];
    for (int i = 1; i < inputs; i++)
        if (c->in[i]->kind == IG_SEQUENCE && c->in[i]->dim[0] != length)
            return IG_INVALID("input %d has %" PRId64 " tensors, expected %" PRId64, i,
                              c->in[i]->dim[0], length);
    ig_trips trips = ig_start_trips(c, body, (ig_carried){0});
    for (int64_t trip = 0; trip < length; trip++) {
        for (int i = 0; i < inputs; i++)
            if (c->in[i]->kind == IG_SEQUENCE) trips.inputs[i] = ig_items(c->in[i])[trip];
        IG_TRY(ig_run_trip(&trips, trip));
        for (int i = 0; i < c->out_count; i++)
            if (c->out[i]) IG_TRY(store_item(c, i, trip, trips.outputs[i]));
    }
    for (int i = 0; !length && i < c->out_count; i++)
        IG_TRY(ig_allocate_sequence(c, i, body->outputs.items[i].value->fact.type.dtype, 0));
    return IG_OK;
}

const ig_op ig_scan_ops[] = {
    {.name = "Scan",
     .since = 8,
     .inputs = "a+",
     .min_outputs = 1,
     .max_outputs = IG_VARIADIC,
     .attrs =
         IG_ATTRS(IG_REQUIRED("body", IG_ATTR_GRAPH), IG_REQUIRED("num_scan_inputs", IG_ATTR_INT),
                  IG_INTS("scan_input_axes"), IG_INTS("scan_input_directions"),
                  IG_INTS("scan_output_axes"), IG_INTS("scan_output_directions")),
     .flags = IG_OP_DYNAMIC,
     .shape = scan_shape,
     .reference = scan_reference},
    {.name = "SequenceMap",
     .since = 17,
     .inputs = "q a*",
     .min_outputs = 1,
     .max_outputs = IG_VARIADIC,
     .attrs = IG_ATTRS(IG_REQUIRED("body", IG_ATTR_GRAPH)),
     .flags = IG_OP_DYNAMIC,
     .shape = sequence_map_shape,
     .reference = sequence_map_reference},
    {0},
};
