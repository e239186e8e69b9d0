/* Running a subgraph many times, in memory that does not grow with the number of trips. */
#include "ops/tensor/appending.h"
#include "ops/tensor/body.h"
#include "ops/tensor/rules.h"

#include <string.h>

ig_status ig_expect_inferred(const ig_tensor *value, const ig_type *type) {
    if (type->dtype == IG_UNDEFINED || (type->optional && value->kind == IG_NONE)) return IG_OK;
    return ig_expect_value(value, "an output of the subgraph", type->kind, IG_ONLY(type->dtype));
}

ig_status ig_emit_result(const ig_call *c, int output, const ig_tensor *result) {
    bool on_device = c->out[output] && c->node->out[output]->place == IG_DEVICE;
    return on_device ? c->host->emit_on_device(c, output, result) : ig_emit_copy(c, output, result);
}

ig_tensor *ig_hold(ig_holder *holder, const ig_tensor *layout, bool keep, ig_arena *scratch) {
    void *data = holder->tensor.data;
    size_t size = ig_tensor_bytes(layout);
    if (!data || size > holder->capacity) {
        void *old = data;
        holder->capacity = size > 2 * holder->capacity ? size : 2 * holder->capacity;
        data = ig_alloc_data(scratch, holder->capacity);
        if (old && keep) memcpy(data, old, ig_tensor_bytes(&holder->tensor));
    }
    holder->tensor = *layout;
    holder->tensor.row_stride = 0;
    holder->tensor.data = data;
    return &holder->tensor;
}

ig_trips ig_start_trips(const ig_call *c, const ig_graph *body, ig_carried carried) {
    ig_trips trips = {
        .call = c,
        .body = body,
        .carried = carried,
        .inputs = ig_duplicate(c->scratch, c->in, body->inputs.count * sizeof *c->in),
        .outputs = IG_NEW(c->scratch, const ig_tensor *, body->outputs.count),
        .holders = IG_NEW(c->scratch, ig_holder, 2 * carried.count),
        .lists = IG_NEW(c->scratch, ig_appending *, carried.count),
    };
    for (int i = 0; i < carried.count; i++) {
        int position = carried.first_input + i;
        trips.lists[i] = ig_start_appending(c->scratch, c->in[position],
                                            body->inputs.items[position], carried.first_output + i);
        if (trips.lists[i]) trips.inputs[position] = &trips.lists[i]->tail;
    }
    return trips;
}

/* Any output may alias any input, so a value is copied to the holder that this trip did not read.
 */
static ig_status carry(ig_trips *trips, int index) {
    int position = trips->carried.first_input + index;
    const ig_tensor *current = trips->inputs[position];
    const ig_tensor *next = trips->outputs[trips->carried.first_output + index];
    if (next->data == current->data && ig_same_layout(next, current)) return IG_OK;
    const ig_call *c = trips->call;
    const ig_value *input = trips->body->inputs.items[position];
    IG_TRY(ig_expect_inferred(next, &input->fact.type));
    if (trips->lists[index]) {
        ig_append_result(c->scratch, trips->lists[index], next);
        return IG_OK;
    }
    ig_holder *spare = &trips->holders[2 * index];
    if (current == &spare->tensor) spare++;
    if (input->place == IG_DEVICE)
        IG_TRY(c->host->hold_on_device(c, (int)(spare - trips->holders), next, &spare->tensor));
    else
        ig_copy_tensor(ig_hold(spare, next, false, c->scratch), next);
    trips->inputs[position] = &spare->tensor;
    return IG_OK;
}

ig_status ig_run_trip(ig_trips *trips, int64_t trip) {
    const ig_call *c = trips->call;
    ig_status status = c->host->run_graph(c, trips->body, trips->inputs, trips->outputs);
    for (int i = 0; !status && i < trips->carried.count; i++) status = carry(trips, i);
    return status ? ig_where(status, "iteration %" PRId64, trip) : IG_OK;
}

ig_status ig_emit_carried(const ig_trips *trips) {
    for (int i = 0; i < trips->carried.count && i < trips->call->out_count; i++) {
        const ig_tensor *last = trips->inputs[trips->carried.first_input + i];
        IG_TRY(ig_emit_result(trips->call, i,
                              trips->lists[i] ? &trips->lists[i]->whole.tensor : last));
    }
    return IG_OK;
}

ig_status ig_expect_stackable(const ig_tensor *item, const ig_tensor *first) {
    if (first && ig_same_layout(item, first)) return IG_OK;
    IG_TRY(ig_expect_value(item, "a scan output", IG_TENSOR,
                           first ? IG_ONLY(first->dtype) : IG_ALL_TYPES));
    if (!first) return IG_OK;
    return IG_INVALID("a scan output has shape %s, but had %s in the first iteration",
                      IG_SHAPE_TEXT(item), IG_SHAPE_TEXT(first));
}

ig_status ig_stack_layout(const ig_tensor *item, int64_t axis, int64_t count, ig_tensor *stack) {
    int at;
    IG_TRY(ig_expect_output_rank(item->rank + 1));
    IG_TRY(ig_resolve_axis(axis, item->rank + 1, &at));
    *stack = (ig_tensor){.dtype = item->dtype, .rank = item->rank + 1};
    for (int i = 0; i < item->rank; i++) stack->dim[i + (i >= at)] = item->dim[i];
    stack->dim[at] = count;
    return ig_check_dims(stack->rank, stack->dim);
}

ig_status ig_emit_empty_stack(const ig_trips *trips, int output, int64_t axis) {
    const ig_output *source = &trips->body->outputs.items[trips->carried.first_output + output];
    const ig_type *type = &source->value->fact.type;
    ig_tensor item = {.dtype = type->dtype ? type->dtype : source->declared.dtype}, stack;
    if (!item.dtype) return IG_INVALID("output %d has no iterations to take a type from", output);
    if (type->rank == IG_UNKNOWN_RANK) {
        item.rank = (int)ig_max(source->declared.rank, 0);
        if (source->declared.rank == IG_UNKNOWN_RANK) axis = 0;
    }
    for (; item.rank < type->rank; item.rank++)
        item.dim[item.rank] =
            ig_dim_is_const(type->dim[item.rank]) ? type->dim[item.rank].value : 0;
    IG_TRY(ig_stack_layout(&item, axis, 0, &stack));
    return ig_allocate(trips->call, output, &stack);
}
