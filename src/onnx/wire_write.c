/* Writes Protocol Buffers' wire format. */
#include "onnx/wire.h"

#include <stdio.h>
#include <string.h>

/* A nested message's length is a varint padded to this size, so that it can be filled in
 * afterwards without moving the message. That is room for 32 GiB. */
enum { LENGTH_BYTES = 5 };

void ig_write_raw(ig_writer *writer, ig_bytes bytes) {
    if (!bytes.size) return;
    if (bytes.size > writer->capacity - writer->size) {
        writer->capacity = 2 * (writer->size + bytes.size) + 256;
        uint8_t *larger = ig_alloc_data(writer->arena, writer->capacity);
        if (writer->size) memcpy(larger, writer->data, writer->size);
        writer->data = larger;
    }
    memcpy(writer->data + writer->size, bytes.data, bytes.size);
    writer->size += bytes.size;
}

static void write_varint(ig_writer *writer, uint64_t value) {
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    ig_write_raw(writer, (ig_bytes){bytes, size});
}

static void write_tag(ig_writer *writer, uint32_t number, ig_wire_type type) {
    write_varint(writer, (uint64_t)number << 3 | type);
}

void ig_write_int(ig_writer *writer, uint32_t number, int64_t value) {
    write_tag(writer, number, IG_WIRE_VARINT);
    write_varint(writer, (uint64_t)value);
}

void ig_write_float(ig_writer *writer, uint32_t number, float value) {
    write_tag(writer, number, IG_WIRE_FIXED32);
    ig_write_raw(writer, (ig_bytes){&value, sizeof value});
}

void ig_write_bytes(ig_writer *writer, uint32_t number, ig_bytes bytes) {
    write_tag(writer, number, IG_WIRE_BYTES);
    write_varint(writer, bytes.size);
    ig_write_raw(writer, bytes);
}

void ig_write_text(ig_writer *writer, uint32_t number, const char *text) {
    if (text) ig_write_bytes(writer, number, (ig_bytes){text, strlen(text)});
}

void ig_write_decimal(ig_writer *writer, uint32_t number, size_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", value);
    ig_write_text(writer, number, digits);
}

size_t ig_begin_message(ig_writer *writer, uint32_t number) {
    static const uint8_t room[LENGTH_BYTES];
    write_tag(writer, number, IG_WIRE_BYTES);
    ig_write_raw(writer, (ig_bytes){room, sizeof room});
    return writer->size;
}

void ig_end_message(ig_writer *writer, size_t begun) {
    uint8_t *bytes = writer->data + begun - LENGTH_BYTES;
    uint64_t length = writer->size - begun;
    for (int i = 0; i < LENGTH_BYTES - 1; i++, length >>= 7) bytes[i] = (uint8_t)(length | 0x80);
    bytes[LENGTH_BYTES - 1] = (uint8_t)length;
}
