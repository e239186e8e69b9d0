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
        if (!ig_find_blob(weight->proto, l->blobs, &index)) return IG_INVALID("it names no blob");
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

/* Empty unless the node is a Constant that holds a tensor. */
static ig_bytes constant_tensor(ig_bytes node) {
    if (!ig_bytes_are(ig_bytes_field(node, IG_NODE_OP), "Constant")) return (ig_bytes){0};
    return ig_bytes_field(ig_bytes_field(node, IG_NODE_ATTRIBUTE), IG_ATTRIBUTE_TENSOR);
}

static ig_status list_message(lister *l, ig_bytes message, ig_message kind) {
    if (kind == IG_NODE_PROTO && constant_tensor(message).size)
        return add_weight(l, ig_text_field(l->arena, message, IG_NODE_OUTPUT),
                          constant_tensor(message));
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

static uint64_t mix(uint64_t digest, ig_bytes bytes) {
    return ig_hash((const uint64_t[]){digest, ig_hash(bytes.data, bytes.size)}, 2 * sizeof digest);
}

static uint64_t digest_message(ig_bytes message, ig_message kind, const ig_blobs *blobs,
                               uint64_t digest) {
    uint64_t index;
    if (kind == IG_TENSOR_PROTO)
        return mix(digest, ig_find_blob(message, blobs, &index) ? blobs->items[index] : message);
    if (kind == IG_NODE_PROTO && constant_tensor(message).size) return digest;
    for (ig_field field = ig_fields(message, 0); ig_next_field(&field);) {
        ig_message nested = ig_nested_message(kind, field.number);
        if (kind == IG_GRAPH_PROTO && field.number == IG_GRAPH_INITIALIZER) continue;
        if (ig_may_hold_tensors(nested) && nested != IG_TRAINING_PROTO)
            digest = digest_message(field.bytes, nested, blobs, digest);
        else if (kind == IG_ATTRIBUTE_PROTO ||
                 (kind == IG_NODE_PROTO && field.number == IG_NODE_OP))
            digest = mix(digest, field.whole);
    }
    return digest;
}

uint64_t ig_digest_structure(ig_bytes skeleton, const ig_blobs *blobs) {
    return digest_message(skeleton, IG_MODEL_PROTO, blobs, 0);
}

uint64_t ig_digest_weights(const ig_weights *weights) {
    uint64_t digest = 0;
    for (size_t i = 0; i < weights->count; i++) {
        const ig_tensor *t = &weights->items[i].tensor;
        if (t->data) digest = mix(digest, (ig_bytes){t->data, ig_tensor_bytes(t)});
    }
    return digest;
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
