/* Copies a message, with other tensors in it. */
#include "onnx/tensors.h"

static bool is_data_field(uint32_t number) {
    switch (number) {
    case IG_TENSOR_FLOATS:
    case IG_TENSOR_INT32S:
    case IG_TENSOR_INT64S:
    case IG_TENSOR_RAW:
    case IG_TENSOR_DOUBLES:
    case IG_TENSOR_UINT64S:
    case IG_TENSOR_EXTERNAL:
    case IG_TENSOR_LOCATION: return true;
    default: return false;
    }
}

void ig_write_tensor_without_data(ig_writer *writer, ig_bytes proto) {
    for (ig_field field = ig_fields(proto, 0); ig_next_field(&field);)
        if (!is_data_field(field.number)) ig_write_raw(writer, field.whole);
}

bool ig_may_hold_tensors(ig_message kind) {
    return kind != IG_NO_MESSAGE && kind != IG_INFO_PROTO && kind != IG_TYPE_PROTO &&
           kind != IG_OPSET_PROTO && kind != IG_ENTRY_PROTO;
}

ig_status ig_rewrite_tensors(ig_writer *writer, ig_bytes message, ig_message kind,
                             ig_tensor_rewriter rewrite, void *user) {
    if (kind == IG_TENSOR_PROTO) return rewrite(user, message);
    for (ig_field field = ig_fields(message, 0); ig_next_field(&field);) {
        ig_message nested = ig_nested_message(kind, field.number);
        /* Some exporters write every field of an attribute, leaving the unused ones empty. */
        if (!ig_may_hold_tensors(nested) || !field.bytes.size) {
            ig_write_raw(writer, field.whole);
            continue;
        }
        size_t begun = ig_begin_message(writer, field.number);
        IG_TRY(ig_rewrite_tensors(writer, field.bytes, nested, rewrite, user));
        ig_end_message(writer, begun);
    }
    return IG_OK;
}
