/* Loop. As in ONNX Runtime, the body's condition ends the loop even if the node has none. */
#include "ops/tensor/body.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

/* The node's and the body's inputs line up. The body's outputs start with its condition. */
enum { TRIP, CONDITION, FIRST_CARRIED };

static ig_status read_loop(const ig_node *node, ig_graph **body, ig_carried *carried) {
    int count = (int)ig_max(node->in_count - node->captures - FIRST_CARRIED, 0);
    *body = ig_attr_graph(node, "body");
    *carried = (ig_carried){count, FIRST_CARRIED, 1};
    if (node->captures && node->in_count < FIRST_CARRIED + node->captures)
        return IG_INVALID("the node has fewer than 2 inputs");
    return ig_check_body(node, *body, FIRST_CARRIED, FIRST_CARRIED + count,
                         1 + (int)ig_max(count, node->out_count));
}

/* The iteration number and the condition are scalars, unless the body declares them as vectors. */
static ig_tensor counter_layout(const ig_graph *body, int input) {
    int rank = body->inputs.items[input]->fact.type.rank == 1;
    return (ig_tensor){.dtype = input == TRIP ? IG_INT64 : IG_BOOL, .rank = rank, .dim = {1}};
}

static bool is_true(ig_arena *arena, const ig_fact *condition) {
    const ig_dim *elements = ig_elements_of(arena, condition);
    return elements && ig_dim_is(ig_type_count(&condition->type), 1) && ig_dim_is(elements[0], 1);
}

/* Known only for a loop that nothing but its trip count can end. */
static ig_status count_trips(const ig_shape_call *s, const ig_graph *body, ig_dim *trips) {
    ig_dim limit = IG_DIM_UNKNOWN;
    *trips = IG_DIM_UNKNOWN;
    if (s->in[TRIP]) IG_TRY(ig_read_single(s->in[TRIP], "input M", INT64_MIN, &limit));
    if (s->in[CONDITION] && !is_true(s->arena, s->in[CONDITION])) return IG_OK;
    if (is_true(s->arena, &body->outputs.items[0].value->fact))
        *trips = ig_likely_size(s->symbols, limit);
    return IG_OK;
}

static ig_status loop_shape(const ig_shape_call *s) {
    static const ig_dim running = {.value = 1};
    int64_t mark = s->symbols->next_id;
    ig_graph *body;
    ig_carried carried;
    IG_TRY(read_loop(s->node, &body, &carried));
    for (int i = TRIP; i <= CONDITION; i++) {
        ig_tensor layout = counter_layout(body, i);
        ig_type_body_input(body, i, ig_type_of(&layout));
    }
    body->inputs.items[CONDITION]->fact.elements = &running;
    IG_TRY(ig_infer_carried(s, body, carried));
    ig_dim trips;
    IG_TRY(count_trips(s, body, &trips));
    for (int i = carried.count; i < s->out_count; i++)
        IG_TRY(ig_type_stack(s, ig_stable_output(body, 1 + i, mark), 0, trips, &s->out[i].type));
    return IG_OK;
}

/* A scan output. It grows as trips happen, since the trip count may be no more than a limit. */
typedef struct stack {
    ig_tensor first_item; /* for its layout */
    ig_holder items;
} stack;

static ig_status push(stack *onto, const ig_tensor *item, int64_t trip, ig_arena *scratch) {
    IG_TRY(ig_expect_stackable(item, trip ? &onto->first_item : NULL));
    if (!trip) onto->first_item = *item;
    ig_tensor layout;
    IG_TRY(ig_stack_layout(item, 0, trip + 1, &layout));
    ig_put_part(ig_hold(&onto->items, &layout, true, scratch), 0, trip, item);
    return IG_OK;
}

static ig_status loop_reference(const ig_call *c) {
    ig_graph *body;
    ig_carried carried;
    IG_TRY(read_loop(c->node, &body, &carried));
    int64_t limit = INT64_MAX, going = 1;
    if (c->in[TRIP]) IG_TRY(ig_scalar_value(c->in[TRIP], "input M", IG_ONLY(IG_INT64), &limit));
    if (c->in[CONDITION])
        IG_TRY(ig_scalar_value(c->in[CONDITION], "input cond", IG_ONLY(IG_BOOL), &going));

    ig_trips trips = ig_start_trips(c, body, carried);
    ig_holder counters[FIRST_CARRIED] = {0};
    for (int i = TRIP; i <= CONDITION; i++) {
        ig_tensor layout = counter_layout(body, i);
        trips.inputs[i] = ig_hold(&counters[i], &layout, false, c->scratch);
    }
    ig_put_int(&counters[CONDITION].tensor, 0, 1);
    stack *stacks = IG_NEW(c->scratch, stack, c->out_count);
    int64_t trip = 0;
    for (; going && trip < limit; trip++) {
        ig_put_int(&counters[TRIP].tensor, 0, trip);
        IG_TRY(ig_run_trip(&trips, trip));
        IG_TRY(ig_scalar_value(trips.outputs[0], "the body's condition", IG_ONLY(IG_BOOL), &going));
        for (int i = carried.count; i < c->out_count; i++)
            if (c->out[i]) IG_TRY(push(&stacks[i], trips.outputs[1 + i], trip, c->scratch));
    }
    for (int i = carried.count; i < c->out_count; i++) {
        if (!c->out[i]) continue;
        IG_TRY(trip ? ig_emit_copy(c, i, &stacks[i].items.tensor)
                    : ig_emit_empty_stack(&trips, i, 0));
    }
    return ig_emit_carried(&trips);
}

const ig_op ig_loop_ops[] = {
    {.name = "Loop",
     .since = 1,
     .inputs = "l? b? a*",
     .min_outputs = 1,
     .max_outputs = IG_VARIADIC,
     .attrs = IG_ATTRS(IG_REQUIRED("body", IG_ATTR_GRAPH)),
     .flags = IG_OP_DYNAMIC,
     .shape = loop_shape,
     .reference = loop_reference},
    {0},
};
