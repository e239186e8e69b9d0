/* Reads and writes NumPy's .npy files. */
#include "tools/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof(magic) - 1, CODE_POINT_BYTES = 4 };

typedef struct header {
    char kind;     /* NumPy's letter: f, i, u, b, c, S, U, V or O */
    int64_t width; /* bytes in an element */
    bool big_endian, fortran_order;
    int rank;
    int64_t dims[IG_MAX_RANK];
} header;

bool ig_is_npy(ig_bytes file) {
    return file.size >= MAGIC_BYTES && memcmp(file.data, magic, MAGIC_BYTES) == 0;
}

static ig_status damaged(const char *key) {
    return ig_fail(IG_BAD_ARGUMENT, "the .npy header has no valid '%s'", key);
}

/* What follows `'key':` in the header's dict; "" if the key is absent. */
static const char *value_of(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    if (!at) return "";
    at += strlen(key);
    at += strspn(at, "'\" ");
    return *at == ':' ? at + 1 + strspn(at + 1, " ") : "";
}

static ig_status parse_descr(const char *at, header *h) {
    if (*at == '[') return ig_fail(IG_BAD_ARGUMENT, "the file holds records, expected an array");
    if (*at != '\'' && *at != '"') return damaged("descr");
    at++;
    h->big_endian = *at == '>';
    at += strspn(at, "<>|=");
    if (!isalpha((unsigned char)*at)) return damaged("descr");
    h->kind = *at;
    if (h->kind == 'O')
        return ig_fail(IG_BAD_ARGUMENT, "the file holds pickled objects, expected an array");
    h->width = strtoll(at + 1, NULL, 10);
    if (h->width < 1 || h->width > INT32_MAX) return damaged("descr");
    if (h->kind == 'U') h->width *= CODE_POINT_BYTES;
    return IG_OK;
}

static ig_status parse_shape(const char *at, header *h) {
    if (*at != '(') return damaged("shape");
    for (at += 1 + strspn(at + 1, " "); *at != ')'; at += strspn(at, "L, ")) {
        if (!isdigit((unsigned char)*at)) return damaged("shape");
        if (h->rank == IG_MAX_RANK)
            return ig_fail(IG_BAD_ARGUMENT, "the array has more than %d axes", IG_MAX_RANK);
        char *end;
        h->dims[h->rank++] = strtoll(at, &end, 10);
        at = end;
    }
    return ig_check_dims(h->rank, h->dims);
}

static uint32_t read_unsigned(const uint8_t *bytes, size_t size, bool big_endian) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++) value = value << 8 | bytes[big_endian ? i : size - 1 - i];
    return value;
}

static ig_status parse_header(ig_arena *arena, ig_bytes file, header *h, ig_bytes *data) {
    const uint8_t *bytes = file.data;
    size_t length_at = MAGIC_BYTES + 2;
    if (!ig_is_npy(file) || file.size < length_at + 4)
        return ig_fail(IG_BAD_ARGUMENT, "this is not a .npy file");
    int format = bytes[MAGIC_BYTES];
    if (format < 1 || format > 3)
        return ig_fail(IG_BAD_ARGUMENT, "the .npy format is %d, expected 1, 2 or 3", format);
    size_t length_bytes = format == 1 ? 2 : 4;
    size_t start = length_at + length_bytes;
    size_t length = read_unsigned(bytes + length_at, length_bytes, false);
    if (length > file.size - start) return ig_fail(IG_BAD_ARGUMENT, "the .npy header is cut short");
    *data = (ig_bytes){bytes + start + length, file.size - start - length};

    const char *dict = ig_text(arena, bytes + start, length);
    const char *order = value_of(dict, "fortran_order");
    h->fortran_order = strncmp(order, "True", 4) == 0;
    if (!h->fortran_order && strncmp(order, "False", 5) != 0) return damaged("fortran_order");
    IG_TRY(parse_descr(value_of(dict, "descr"), h));
    return parse_shape(value_of(dict, "shape"), h);
}

static char kind_of(ig_dtype dtype) {
    if (dtype == IG_BOOL) return 'b';
    if (ig_dtype_in(dtype, IG_SIGNED)) return 'i';
    if (ig_dtype_in(dtype, IG_UNSIGNED)) return 'u';
    if (ig_dtype_in(dtype, IG_COMPLEXES)) return 'c';
    /* NumPy saves the types of ml_dtypes as anonymous bytes. */
    return dtype != IG_BFLOAT16 && ig_dtype_in(dtype, IG_FLOATS) ? 'f' : 'V';
}

static bool holds(const header *h, ig_dtype dtype) {
    if (dtype == IG_STRING) return h->kind == 'S' || h->kind == 'U';
    if (dtype == IG_FLOAT8E5M2 && h->kind == 'f') return h->width == 1;
    return h->kind == kind_of(dtype) && h->width == ig_ceil_div(ig_dtype_bits(dtype), 8);
}

static ig_status wrong_type(const header *h, ig_dtype expected) {
    const char *name = ig_dtype_name(expected);
    for (ig_dtype found = IG_FLOAT32; h->kind != 'V' && found <= IG_FLOAT6E3M2; found++)
        if (holds(h, found))
            return ig_fail(IG_BAD_ARGUMENT, "the element type is %s, expected %s",
                           ig_dtype_name(found), name);
    return ig_fail(IG_BAD_ARGUMENT, "the element type is '%c%" PRId64 "', expected %s", h->kind,
                   h->width, name);
}

static size_t encode_utf8(uint32_t point, uint8_t *out) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    size_t tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (size_t i = tail; i > 0; i--, point >>= 6) out[i] = 0x80 | (point & 0x3F);
    out[0] = (uint8_t)(leads[tail] | point);
    return tail + 1;
}

/* Strings have a fixed width, and are padded with zeros. */
static ig_string read_string(ig_arena *arena, const header *h, const uint8_t *element) {
    uint8_t *text = ig_duplicate(arena, element, (size_t)h->width);
    size_t size = h->kind == 'U' ? 0 : (size_t)h->width;
    for (int64_t at = 0; h->kind == 'U' && at < h->width; at += CODE_POINT_BYTES) {
        uint32_t point = read_unsigned(element + at, CODE_POINT_BYTES, h->big_endian);
        size += encode_utf8(point, text + size);
    }
    while (size > 0 && text[size - 1] == 0) size--;
    return (ig_string){(const char *)text, size};
}

static void read_element(ig_arena *arena, const header *h, const uint8_t *element, ig_tensor *to,
                         int64_t index) {
    if (to->dtype == IG_STRING) {
        ((ig_string *)to->data)[index] = read_string(arena, h, element);
    } else if (ig_dtype_bits(to->dtype) < 8) {
        ig_put_bits(to, index, *element & ((1U << ig_dtype_bits(to->dtype)) - 1));
    } else {
        /* The halves of a complex number are swapped separately. Widths are powers of two. */
        int64_t flip = h->big_endian ? h->width / (h->kind == 'c' ? 2 : 1) - 1 : 0;
        uint8_t *out = (uint8_t *)to->data + index * h->width;
        for (int64_t i = 0; i < h->width; i++) out[i] = element[i ^ flip];
    }
}

static void read_elements(ig_arena *arena, const header *h, const uint8_t *data, ig_tensor *to) {
    int64_t strides[IG_MAX_RANK], index[IG_MAX_RANK] = {0};
    for (int axis = 0; axis < to->rank; axis++)
        strides[axis] =
            h->fortran_order ? ig_count_between(to, 0, axis) : ig_count_from(to, axis + 1);
    for (int64_t i = 0, count = ig_count(to); i < count; i++) {
        read_element(arena, h, data + ig_offset(to->rank, index, strides) * h->width, to, i);
        ig_next_index(to->rank, to->dim, index);
    }
}

ig_status ig_read_npy(ig_arena *arena, ig_bytes file, ig_dtype dtype, ig_tensor **tensor) {
    header h = {0};
    ig_bytes data = {0};
    IG_TRY(parse_header(arena, file, &h, &data));
    if (!holds(&h, dtype)) return wrong_type(&h, dtype);
    ig_tensor layout = ig_tensor_of(dtype, h.rank, h.dims);
    int64_t size = ig_saturating_mul(ig_count(&layout), h.width);
    if ((uint64_t)size != data.size)
        return ig_fail(IG_BAD_ARGUMENT, "the data has %zu bytes, expected %" PRId64 " for shape %s",
                       data.size, size, IG_SHAPE_TEXT(&layout));
    *tensor = ig_new_tensor(arena, dtype, h.rank, h.dims);
    read_elements(arena, &h, data.data, *tensor);
    return IG_OK;
}

static const char *describe(ig_arena *arena, const ig_tensor *t) {
    const char *shape = "";
    for (int axis = 0; axis < t->rank; axis++)
        shape = ig_format(arena, "%s%" PRId64 ",", shape, t->dim[axis]);
    return ig_format(arena, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (%s), }",
                     kind_of(t->dtype), (int)ig_ceil_div(ig_dtype_bits(t->dtype), 8), shape);
}

static ig_bytes whole_bytes(ig_arena *arena, const ig_tensor *t) {
    if (ig_dtype_bits(t->dtype) >= 8) return (ig_bytes){t->data, ig_tensor_bytes(t)};
    int64_t count = ig_count(t);
    uint8_t *bytes = ig_alloc_data(arena, (size_t)count);
    for (int64_t i = 0; i < count; i++) bytes[i] = (uint8_t)ig_get_bits(t, i);
    return (ig_bytes){bytes, (size_t)count};
}

ig_status ig_write_npy(ig_arena *arena, const char *path, const ig_tensor *tensor) {
    enum { START = MAGIC_BYTES + 4, DATA_ALIGNMENT = 64 };
    const char *dict = describe(arena, tensor);
    int length = (int)ig_round_up(START + (int64_t)strlen(dict) + 1, DATA_ALIGNMENT) - START;
    const uint8_t format_and_length[] = {1, 0, (uint8_t)length, (uint8_t)(length >> 8)};
    ig_bytes parts[] = {{magic, MAGIC_BYTES},
                        {format_and_length, sizeof format_and_length},
                        {ig_format(arena, "%-*s\n", length - 1, dict), (size_t)length},
                        whole_bytes(arena, tensor)};
    return ig_write_file(path, parts, IG_COUNT_OF(parts));
}
