/* Reads Protocol Buffers' wire format. */
#include "onnx/wire.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "weights are used as files store them, which is little-endian");

enum { MAX_VARINT_BYTES = 10, MAX_FIELD_NUMBER = (1 << 29) - 1 };

static void skip(ig_bytes *rest, size_t size) {
    rest->data = (const uint8_t *)rest->data + size;
    rest->size -= size;
}

static bool take_varint(ig_bytes *rest, uint64_t *value) {
    const uint8_t *bytes = rest->data;
    *value = 0;
    for (size_t i = 0; i < MAX_VARINT_BYTES && i < rest->size; i++) {
        *value |= (uint64_t)(bytes[i] & 0x7F) << (7 * i);
        if (bytes[i] < 0x80) {
            skip(rest, i + 1);
            return true;
        }
    }
    return false;
}

static size_t fixed_size(ig_wire_type type) {
    return type == IG_WIRE_FIXED32 ? 4 : 8;
}

static bool take_scalar(ig_bytes *rest, ig_wire_type type, uint64_t *value) {
    if (type == IG_WIRE_VARINT) return take_varint(rest, value);
    if (type != IG_WIRE_FIXED32 && type != IG_WIRE_FIXED64) return false;
    if (rest->size < fixed_size(type)) return false;
    *value = 0;
    memcpy(value, rest->data, fixed_size(type));
    skip(rest, fixed_size(type));
    return true;
}

/* Leaves `field->rest` alone unless the whole field is there. */
static bool take_field(ig_field *field) {
    ig_bytes rest = field->rest;
    uint64_t tag;
    if (!take_varint(&rest, &tag) || tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER) return false;
    field->number = (uint32_t)(tag >> 3);
    field->type = (ig_wire_type)(tag & 7);
    field->value = 0;
    field->bytes = (ig_bytes){"", 0};
    if (field->type == IG_WIRE_BYTES) {
        uint64_t size;
        if (!take_varint(&rest, &size) || size > rest.size) return false;
        field->bytes = (ig_bytes){rest.data, size};
        skip(&rest, size);
    } else if (!take_scalar(&rest, field->type, &field->value)) {
        return false;
    }
    field->whole = (ig_bytes){field->rest.data, field->rest.size - rest.size};
    field->rest = rest;
    return true;
}

bool ig_next_field(ig_field *field) {
    while (take_field(field))
        if (!field->wanted || field->number == field->wanted) return true;
    return false;
}

size_t ig_count_fields(ig_bytes message, uint32_t number) {
    size_t count = 0;
    for (ig_field field = ig_fields(message, number); ig_next_field(&field);) count++;
    return count;
}

bool ig_has_field(ig_bytes message, uint32_t number) {
    ig_field field = ig_fields(message, number);
    return ig_next_field(&field);
}

int64_t ig_int_field(ig_bytes message, uint32_t number) {
    uint64_t value = 0;
    for (ig_field field = ig_fields(message, number); ig_next_field(&field);) value = field.value;
    return (int64_t)value;
}

float ig_float_field(ig_bytes message, uint32_t number) {
    return ig_float_from_bits((uint64_t)ig_int_field(message, number));
}

ig_bytes ig_bytes_field(ig_bytes message, uint32_t number) {
    ig_bytes bytes = {"", 0};
    for (ig_field field = ig_fields(message, number); ig_next_field(&field);) bytes = field.bytes;
    return bytes;
}

const char *ig_text_field(ig_arena *arena, ig_bytes message, uint32_t number) {
    ig_bytes bytes = ig_bytes_field(message, number);
    return bytes.size ? ig_text(arena, bytes.data, bytes.size) : "";
}

bool ig_next_scalar(ig_scalars *scalars) {
    while (!take_scalar(&scalars->packed, scalars->type, &scalars->value)) {
        if (!ig_next_field(&scalars->field)) return false;
        scalars->packed = scalars->field.bytes;
        if (scalars->field.type != IG_WIRE_BYTES) {
            scalars->value = scalars->field.value;
            break;
        }
    }
    return true;
}

size_t ig_count_scalars(ig_scalars scalars) {
    size_t count = 0;
    while (ig_next_scalar(&scalars)) count++;
    return count;
}

bool ig_is_packed(ig_bytes packed, ig_wire_type type) {
    if (type != IG_WIRE_VARINT) return packed.size % fixed_size(type) == 0;
    uint64_t value;
    while (packed.size)
        if (!take_varint(&packed, &value)) return false;
    return true;
}

float ig_float_from_bits(uint64_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

bool ig_bytes_are(ig_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && (!bytes.size || !memcmp(bytes.data, text, bytes.size));
}

bool ig_parse_size(ig_bytes text, uint64_t *value) {
    const char *digits = text.data;
    *value = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (digits[i] < '0' || digits[i] > '9' || *value > (UINT64_MAX - 9) / 10) return false;
        *value = *value * 10 + (uint64_t)(digits[i] - '0');
    }
    return text.size > 0;
}
