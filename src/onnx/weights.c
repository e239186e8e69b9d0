/* Finding and replacing the named weights of a skeleton. */
#include "onnx/weights.h"

#include "base/names.h"
#include "graph/op.h"
#include "onnx/tensors.h"

typedef struct lister {
    ig_arena *arena;
    const ig_blobs *blobs;
    ig_weights *weights;
    int depth; /* 1 in the main graph */
} lister;

static ig_status find_data(const lister *l, ig_weight *weight) {
    ig_bytes data;
    if (ig_is_external(weight->proto)) {
        uint64_t index;
        if (!ig_parse_size(ig_external_entry(weight->proto, "blob"), &index) ||
            index >= l->blobs->count)
            return IG_INVALID("it names no blob");
        weight->blob = (int64_t)index;
        data = l->blobs->items[index];
        if (data.size && data.size != ig_tensor_bytes(&weight->tensor))
            return IG_INVALID("its blob has the wrong size");
    } else {
        IG_TRY(ig_read_tensor_data(l->arena, weight->proto, &weight->tensor, &data));
    }
    weight->tensor.data = data.size ? (void *)data.data : NULL;
    return IG_OK;
}

static ig_status add_weight(lister *l, const char *name, ig_bytes proto) {
    ig_weight weight = {name, .proto = proto, .blob = -1, .is_nested = l->depth > 1};
    IG_TRY(ig_where(ig_read_tensor_shape(proto, &weight.tensor), "weight '%s'", name));
    if (weight.tensor.dtype == IG_STRING) return IG_OK;
    IG_TRY(ig_where(find_data(l, &weight), "weight '%s'", name));
    IG_PUSH(l->arena, *l->weights, weight);
    return IG_OK;
}

static ig_status list_constant(lister *l, ig_bytes node) {
    ig_bytes attribute = ig_bytes_field(node, IG_NODE_ATTRIBUTE);
    ig_bytes tensor = ig_bytes_field(attribute, IG_ATTRIBUTE_TENSOR);
    if (!tensor.size) return IG_OK;
    return add_weight(l, ig_text_field(l->arena, node, IG_NODE_OUTPUT), tensor);
}

static ig_status list_message(lister *l, ig_bytes message, ig_message kind) {
    if (kind == IG_NODE_PROTO && ig_bytes_are(ig_bytes_field(message, IG_NODE_OP), "Constant"))
        return list_constant(l, message);
    int deeper = kind == IG_GRAPH_PROTO ? 1 : kind == IG_FUNCTION_PROTO ? 2 : 0;
    l->depth += deeper;
    for (ig_field field = ig_fields(message, 0); ig_next_field(&field);) {
        ig_message nested = ig_nested_message(kind, field.number);
        if (kind == IG_GRAPH_PROTO && field.number == IG_GRAPH_INITIALIZER)
            IG_TRY(
                add_weight(l, ig_text_field(l->arena, field.bytes, IG_TENSOR_NAME), field.bytes));
        else if (ig_may_hold_tensors(nested) && nested != IG_TRAINING_PROTO)
            IG_TRY(list_message(l, field.bytes, nested));
    }
    l->depth -= deeper;
    return IG_OK;
}

ig_status ig_list_weights(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                          ig_weights *weights) {
    IG_TRY(ig_check_model_file(skeleton));
    IG_TRY(list_message(&(lister){arena, blobs, .weights = weights}, skeleton, IG_MODEL_PROTO));
    ig_map taken = {0};
    for (int nested = 0; nested < 2; nested++)
        for (size_t i = 0; i < weights->count; i++)
            if (weights->items[i].is_nested == nested)
                weights->items[i].name = ig_unique_name(arena, &taken, weights->items[i].name);
    return IG_OK;
}

typedef struct replacer {
    const ig_weight *next, *end;
    ig_writer skeleton;
    ig_blobs blobs;
} replacer;

/* Tensors come in the order in which the weights were listed. */
static ig_status replace_tensor(void *argument, ig_bytes proto) {
    replacer *r = argument;
    const ig_weight *weight =
        r->next < r->end && r->next->proto.data == proto.data ? r->next++ : NULL;
    if (!weight) {
        ig_write_raw(&r->skeleton, proto);
        return IG_OK;
    }
    ig_bytes data = {weight->tensor.data,
                     weight->tensor.data ? ig_tensor_bytes(&weight->tensor) : 0};
    if (weight->blob >= 0) {
        ig_write_raw(&r->skeleton, proto);
        r->blobs.items[weight->blob] = data;
    } else {
        ig_write_tensor_without_data(&r->skeleton, proto);
        ig_write_bytes(&r->skeleton, IG_TENSOR_RAW, data);
    }
    return IG_OK;
}

void ig_replace_weights(ig_arena *arena, const ig_weights *weights, ig_bytes *skeleton,
                        ig_blobs *blobs) {
    replacer r = {weights->items, weights->items + weights->count, .skeleton = {.arena = arena}};
    for (size_t i = 0; i < blobs->count; i++) IG_PUSH(arena, r.blobs, blobs->items[i]);
    ig_status_free(ig_rewrite_tensors(&r.skeleton, *skeleton, IG_MODEL_PROTO, replace_tensor, &r));
    *skeleton = ig_written(&r.skeleton);
    *blobs = r.blobs;
}

bool ig_is_stripped(const ig_blobs *blobs) {
    for (size_t i = 0; i < blobs->count; i++)
        if (!blobs->items[i].size) return true;
    return false;
}
