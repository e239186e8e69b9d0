/* Protocol Buffers' wire format: a reader that borrows from the message, and a writer.
 *
 * The reader is safe on any bytes, and ends a message at the first field that is damaged. It
 * reports nothing: ig_check_message has found such damage beforehand. */
#ifndef IG_ONNX_WIRE_H
#define IG_ONNX_WIRE_H

#include "base/arena.h"

typedef enum ig_wire_type {
    IG_WIRE_VARINT = 0,
    IG_WIRE_FIXED64 = 1,
    IG_WIRE_BYTES = 2,
    IG_WIRE_FIXED32 = 5
} ig_wire_type;

/* ---- Reading ---- */

/* A cursor over the fields of a message. */
typedef struct ig_field {
    ig_bytes rest;   /* what follows the current field; not empty at the end if it is damaged */
    uint32_t wanted; /* the number of the fields to visit, or 0 for all */
    uint32_t number;
    ig_wire_type type;
    uint64_t value; /* of a varint or fixed field */
    ig_bytes bytes; /* of a length-delimited field */
    ig_bytes whole; /* as it is encoded, tag included */
} ig_field;

/* for (ig_field node = ig_fields(graph, IG_GRAPH_NODE); ig_next_field(&node);) */
static inline ig_field ig_fields(ig_bytes message, uint32_t wanted) {
    return (ig_field){.rest = message, .wanted = wanted};
}
bool ig_next_field(ig_field *field);

size_t ig_count_fields(ig_bytes message, uint32_t number);
bool ig_has_field(ig_bytes message, uint32_t number);
/* The last field of that number, else zero or empty. */
int64_t ig_int_field(ig_bytes message, uint32_t number);
float ig_float_field(ig_bytes message, uint32_t number);
ig_bytes ig_bytes_field(ig_bytes message, uint32_t number);
const char *ig_text_field(ig_arena *arena, ig_bytes message, uint32_t number);

/* A cursor over a repeated field of numbers, whether packed, unpacked or a mix of the two. */
typedef struct ig_scalars {
    ig_field field;
    ig_wire_type type;
    ig_bytes packed;
    uint64_t value;
} ig_scalars;

static inline ig_scalars ig_scalars_of(ig_bytes message, uint32_t number, ig_wire_type type) {
    return (ig_scalars){.field = ig_fields(message, number), .type = type};
}
bool ig_next_scalar(ig_scalars *scalars);
size_t ig_count_scalars(ig_scalars scalars);
/* Whether `packed` holds a whole number of scalars. */
bool ig_is_packed(ig_bytes packed, ig_wire_type type);

float ig_float_from_bits(uint64_t bits);
bool ig_bytes_are(ig_bytes bytes, const char *text);
/* A decimal number with nothing around it. */
bool ig_parse_size(ig_bytes text, uint64_t *value);

/* ---- Writing ---- */

typedef struct ig_writer {
    ig_arena *arena;
    uint8_t *data;
    size_t size, capacity;
} ig_writer;

/* Bytes as they are, with no tag. */
void ig_write_raw(ig_writer *writer, ig_bytes bytes);
void ig_write_int(ig_writer *writer, uint32_t number, int64_t value);
void ig_write_float(ig_writer *writer, uint32_t number, float value);
void ig_write_bytes(ig_writer *writer, uint32_t number, ig_bytes bytes);
/* Writes nothing for NULL. */
void ig_write_text(ig_writer *writer, uint32_t number, const char *text);
void ig_write_decimal(ig_writer *writer, uint32_t number, size_t value);
/* What is written between these two calls is a nested message. */
size_t ig_begin_message(ig_writer *writer, uint32_t number);
void ig_end_message(ig_writer *writer, size_t begun);

static inline ig_bytes ig_written(const ig_writer *writer) {
    return (ig_bytes){writer->data, writer->size};
}

#endif
