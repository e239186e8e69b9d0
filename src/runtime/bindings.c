/* Checking and binding a context's inputs and outputs. */
#include <inttypes.h>
#include <string.h>

#include "runtime/arguments.h"
#include "runtime/context.h"

#define REFUSE(...) ig_fail(IG_BAD_ARGUMENT, __VA_ARGS__)

static ig_status check_index(const char *what, size_t index, size_t count) {
    return index < count ? IG_OK : REFUSE("there is no %s %zu: there are %zu", what, index, count);
}

static ig_status check_shape(const ig_type *type, int rank, const int64_t *dims) {
    if (type->rank == IG_UNKNOWN_RANK || type->kind == IG_SEQUENCE) return IG_OK;
    if (rank != type->rank)
        return REFUSE("shape %s has rank %d, expected %d", ig_dims_text(rank, dims).text, rank,
                      type->rank);
    for (int i = 0; i < rank; i++)
        if (ig_dim_is_const(type->dim[i]) && type->dim[i].value != dims[i])
            return REFUSE("shape %s has size %" PRId64 " on axis %d, expected %" PRId64,
                          ig_dims_text(rank, dims).text, dims[i], i, type->dim[i].value);
    return IG_OK;
}

static ig_status make_tensor(const ig_type *type, ig_dtype dtype, int rank, const int64_t *dims,
                             const void *data, ig_tensor *tensor) {
    if (dtype != type->dtype && type->dtype != IG_UNDEFINED)
        return REFUSE("the type is %s, expected %s", ig_dtype_name(dtype),
                      ig_dtype_name(type->dtype));
    IG_TRY(ig_borrow_tensor(dtype, rank, dims, data, tensor));
    IG_TRY(check_shape(type, rank, dims));
    /* Kernels may do arithmetic on the address even of a tensor with no elements. */
    static const max_align_t nothing;
    if (!ig_count(tensor)) tensor->data = (void *)&nothing;
    if ((uintptr_t)tensor->data % ig_dtype_alignment(dtype))
        return REFUSE("the data is not aligned for %s", ig_dtype_name(dtype));
    return IG_OK;
}

static ig_status at_input(ig_status status, const ig_port *port) {
    return status ? ig_where(status, "input '%s'", port->name) : IG_OK;
}

/* Unbinds the input, so that a failed call leaves no older data in its place. */
static ig_status begin_binding(ig_context *context, size_t index, ig_kind kind) {
    IG_TRY(ig_context_unset_input(context, index));
    const ig_port *port = &context->engine->inputs.items[index];
    if (port->type.kind == kind) return IG_OK;
    return REFUSE("input '%s' is %s", port->name,
                  kind == IG_TENSOR ? "a sequence, not a tensor" : "a tensor, not a sequence");
}

typedef struct reservation {
    ig_context *context;
    ig_buffer *buffer;
    size_t size;
} reservation;

static ig_status reserve(void *argument) {
    const reservation *r = argument;
    ig_buffer_reserve(r->buffer, r->size, &r->context->runner.budget);
    return IG_OK;
}

/* A recurrent model's state is naturally fed straight back, but the next run overwrites it. */
static bool is_own_output(const ig_context *context, const void *data) {
    if (ig_arena_holds(&context->runner.lasting, data)) return true;
    for (size_t i = 0; i < context->engine->outputs.count; i++) {
        const ig_output_binding *output = &context->outputs[i];
        if (!output->known || !output->result.data || output->result.data == output->last_target)
            continue;
        if ((uintptr_t)data - (uintptr_t)output->result.data < ig_tensor_bytes(&output->result))
            return true;
    }
    return false;
}

static ig_status refuse_own_output(const ig_port *port) {
    return at_input(REFUSE("the data is an output, which the next run overwrites: copy it"), port);
}

ig_status ig_context_set_input(ig_context *context, size_t index, ig_dtype dtype, int rank,
                               const int64_t *dims, const void *data) {
    IG_TRY(begin_binding(context, index, IG_TENSOR));
    const ig_port *port = &context->engine->inputs.items[index];
    ig_input_binding *input = &context->inputs[index];
    ig_tensor tensor;
    IG_TRY(at_input(make_tensor(&port->type, dtype, rank, dims, data, &tensor), port));
    if (is_own_output(context, tensor.data)) {
        if (dtype == IG_STRING) return refuse_own_output(port);
        size_t bytes = ig_tensor_bytes(&tensor);
        IG_TRY(ig_protect(reserve, &(reservation){context, &input->own, bytes}));
        tensor.data = memcpy(input->own.data, tensor.data, bytes);
    }
    input->tensor = tensor;
    return IG_OK;
}

static ig_status check_fit_for_device(const ig_context *context, const ig_port *port) {
    IG_TRY(ig_expect_device(context->engine));
    if (port->type.kind == IG_TENSOR && port->type.dtype != IG_STRING) return IG_OK;
    return REFUSE("'%s' is a sequence or holds strings, so it stays on the host", port->name);
}

ig_status ig_context_set_device_input(ig_context *context, size_t index, ig_dtype dtype, int rank,
                                      const int64_t *dims, const void *data) {
    IG_TRY(begin_binding(context, index, IG_TENSOR));
    const ig_port *port = &context->engine->inputs.items[index];
    IG_TRY(check_fit_for_device(context, port));
    ig_tensor tensor;
    IG_TRY(at_input(make_tensor(&port->type, dtype, rank, dims, data, &tensor), port));
    context->inputs[index].tensor = tensor;
    context->inputs[index].place = IG_DEVICE;
    return IG_OK;
}

/* The buffer holds a pointer for each item, and then the items. */
ig_status ig_context_set_input_sequence(ig_context *context, size_t index, size_t length) {
    IG_TRY(begin_binding(context, index, IG_SEQUENCE));
    ig_input_binding *input = &context->inputs[index];
    if (length > (size_t)IG_MAX_ELEMENTS) return REFUSE("a sequence of %zu is too long", length);
    size_t bytes = length * (sizeof(ig_tensor *) + sizeof(ig_tensor));
    IG_TRY(ig_protect(reserve, &(reservation){context, &input->own, bytes}));
    input->tensor = (ig_tensor){.kind = IG_SEQUENCE,
                                .dtype = context->engine->inputs.items[index].type.dtype,
                                .rank = 1,
                                .dim = {(int64_t)length},
                                .data = input->own.data};
    ig_zero_tensor(&input->tensor);
    return IG_OK;
}

ig_status ig_context_set_input_item(ig_context *context, size_t index, size_t item, ig_dtype dtype,
                                    int rank, const int64_t *dims, const void *data) {
    IG_TRY(check_index("input", index, context->engine->inputs.count));
    const ig_port *port = &context->engine->inputs.items[index];
    const ig_tensor *sequence = &context->inputs[index].tensor;
    if (sequence->kind != IG_SEQUENCE) return at_input(REFUSE("no sequence is bound"), port);
    IG_TRY(at_input(check_index("item", item, (size_t)sequence->dim[0]), port));
    const ig_tensor **items = ig_items(sequence);
    ig_tensor *tensor = (ig_tensor *)(items + sequence->dim[0]) + item;
    items[item] = NULL;
    IG_TRY(at_input(make_tensor(&port->type, dtype, rank, dims, data, tensor), port));
    if (is_own_output(context, tensor->data)) return refuse_own_output(port);
    items[item] = tensor;
    return IG_OK;
}

ig_status ig_context_unset_input(ig_context *context, size_t index) {
    IG_TRY(check_index("input", index, context->engine->inputs.count));
    ig_dtype dtype = context->engine->inputs.items[index].type.dtype;
    context->inputs[index].tensor = (ig_tensor){.kind = IG_NONE, .dtype = dtype};
    context->inputs[index].place = IG_HOST;
    return IG_OK;
}

ig_status ig_context_set_output(ig_context *context, size_t index, void *data, size_t capacity) {
    IG_TRY(check_index("output", index, context->engine->outputs.count));
    const ig_port *port = &context->engine->outputs.items[index];
    if (data && port->type.kind == IG_SEQUENCE)
        return REFUSE("output '%s' is a sequence, which takes no buffer", port->name);
    context->outputs[index].target = data;
    context->outputs[index].capacity = capacity;
    context->outputs[index].place = IG_HOST;
    return IG_OK;
}

ig_status ig_context_set_device_output(ig_context *context, size_t index, void *data,
                                       size_t capacity) {
    IG_TRY(check_index("output", index, context->engine->outputs.count));
    IG_TRY(check_fit_for_device(context, &context->engine->outputs.items[index]));
    IG_TRY(ig_context_set_output(context, index, data, capacity));
    context->outputs[index].place = IG_DEVICE;
    return IG_OK;
}
