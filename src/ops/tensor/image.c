/* ImageDecoder, and the formats without compression: BMP, and the portable anymaps P1 to P6. A
 * damaged or unrecognised stream gives an empty image, as the operator specifies. */
#include "ops/tensor/rules.h"

#include <string.h>

#include "ops/tensor/codecs.h"

enum { RGB, BGR, GRAYSCALE };
static const char *const pixel_formats[] = {"RGB", "BGR", "Grayscale", NULL};

typedef struct stream {
    const uint8_t *bytes;
    int64_t size, at;
} stream;

static ig_image new_image(ig_arena *arena, int64_t height, int64_t width) {
    return (ig_image){height, width, IG_NEW(arena, uint8_t, 3 * height * width)};
}

/* ---- Portable anymaps ---- */

static bool is_space(uint8_t byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* The next decimal number, of at most `digits` digits, past white space and comments; or -1. */
static int64_t read_decimal(stream *s, int digits) {
    for (bool in_comment = false; s->at < s->size; s->at++) {
        uint8_t byte = s->bytes[s->at];
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        if (!in_comment && !is_space(byte)) break;
    }
    int64_t value = -1;
    for (; digits && s->at < s->size && s->bytes[s->at] >= '0' && s->bytes[s->at] <= '9'; digits--)
        value = ig_max(value, 0) * 10 + (s->bytes[s->at++] - '0');
    return value;
}

typedef struct anymap {
    bool is_text, is_bitmap;
    int channels;
    int64_t height, width, white;
} anymap;

enum { MAX_DIGITS = 9 };

/* The next sample, or -1. In a bitmap, 1 is black, and a binary row is padded to whole bytes. */
static int64_t read_sample(stream *s, const anymap *map, int64_t column) {
    if (map->is_text) return read_decimal(s, map->is_bitmap ? 1 : MAX_DIGITS);
    if (s->at + (map->white > UINT8_MAX) >= s->size) return -1;
    int64_t first = s->bytes[s->at];
    if (map->is_bitmap) {
        s->at += column % 8 == 7 || column == map->width - 1;
        return first >> (7 - column % 8) & 1;
    }
    s->at++;
    return map->white > UINT8_MAX ? first << 8 | s->bytes[s->at++] : first;
}

static ig_image decode_anymap(ig_arena *arena, stream s) {
    int variant = s.bytes[1] - '1';
    anymap map = {.is_text = variant < 3, .is_bitmap = variant % 3 == 0, .white = 1};
    map.channels = variant % 3 == 2 ? 3 : 1;
    s.at = 2;
    map.width = read_decimal(&s, MAX_DIGITS);
    map.height = read_decimal(&s, MAX_DIGITS);
    if (!map.is_bitmap) map.white = read_decimal(&s, MAX_DIGITS);
    s.at++;
    if (map.width < 1 || map.height < 1 || map.white < 1 || map.white > UINT16_MAX ||
        map.width * map.height > 8 * s.size)
        return (ig_image){0};
    ig_image result = new_image(arena, map.height, map.width);
    uint8_t *pixel = result.rgb;
    for (int64_t row = 0; row < map.height; row++) {
        for (int64_t column = 0; column < map.width; column++, pixel += 3) {
            for (int i = 0; i < map.channels; i++) {
                int64_t sample = read_sample(&s, &map, column);
                if (sample < 0 || sample > map.white) return (ig_image){0};
                if (map.is_bitmap) sample = !sample;
                pixel[i] = (uint8_t)((sample * UINT8_MAX + map.white / 2) / map.white);
            }
            if (map.channels == 1) pixel[1] = pixel[2] = pixel[0];
        }
    }
    return result;
}

/* ---- BMP ---- */

/* Where the fields of the headers lie. */
enum {
    BMP_PIXELS = 10,
    BMP_INFO = 14,
    BMP_WIDTH = 18,
    BMP_HEIGHT = 22,
    BMP_BITS = 28,
    BMP_COMPRESSION = 30,
    BMP_END = 54
};

static int64_t little_endian(stream s, int64_t at, int size) {
    int64_t value = 0;
    while (size--) value = value << 8 | s.bytes[at + size];
    return value;
}

/* Rows are padded to four bytes, and run upward unless the height is negative. */
static ig_status decode_bmp(ig_arena *arena, stream s, ig_image *result) {
    if (s.size < BMP_END) return IG_OK;
    int64_t pixels = little_endian(s, BMP_PIXELS, 4), bits = little_endian(s, BMP_BITS, 2);
    int64_t palette = BMP_INFO + little_endian(s, BMP_INFO, 4);
    int64_t width = (int32_t)little_endian(s, BMP_WIDTH, 4);
    int64_t signed_height = (int32_t)little_endian(s, BMP_HEIGHT, 4);
    int64_t height = ig_max(signed_height, -signed_height);
    bool indexed = bits == 1 || bits == 4 || bits == 8;
    if (palette < BMP_END || little_endian(s, BMP_COMPRESSION, 4) ||
        (!indexed && bits != 24 && bits != 32))
        return ig_fail(IG_UNSUPPORTED, "BMP images are supported only without compression or bit "
                                       "fields, at 1, 4, 8, 24 or 32 bits a pixel");
    if (width < 1 || height < 1) return IG_OK;
    int64_t row_size = ig_round_up(width * bits, 32) / 8;
    if (ig_saturating_mul(row_size, height) > s.size - pixels) return IG_OK;
    ig_image decoded = new_image(arena, height, width);
    uint8_t *pixel = decoded.rgb;
    for (int64_t row = 0; row < height; row++) {
        int64_t start = pixels + (signed_height < 0 ? row : height - 1 - row) * row_size;
        for (int64_t bit = 0; bit < width * bits; bit += bits, pixel += 3) {
            int64_t color = start + bit / 8;
            if (indexed) {
                color = palette + 4 * (s.bytes[color] >> (8 - bits - bit % 8) & ((1 << bits) - 1));
                if (color + 4 > pixels) return IG_OK;
            }
            for (int i = 0; i < 3; i++) pixel[i] = s.bytes[color + 2 - i];
        }
    }
    *result = decoded;
    return IG_OK;
}

/* ---- The operator ---- */

static bool starts_with(stream s, const char *signature) {
    return (size_t)s.size >= strlen(signature) && !memcmp(s.bytes, signature, strlen(signature));
}

static ig_status decode(ig_arena *arena, stream s, ig_image *result) {
    if (starts_with(s, "BM")) return decode_bmp(arena, s, result);
    if (s.size <= 2 || s.bytes[0] != 'P' || s.bytes[1] < '1' || s.bytes[1] > '6')
        return ig_decompress_image(arena, (ig_bytes){s.bytes, (size_t)s.size}, result);
    *result = decode_anymap(arena, s);
    return IG_OK;
}

static ig_status image_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_choice(s->node, "pixel_format", pixel_formats));
    int format = ig_attr_choice(s->node, "pixel_format", pixel_formats);
    ig_dim dims[] = {IG_DIM_UNKNOWN, IG_DIM_UNKNOWN, ig_dim_of(format == GRAYSCALE ? 1 : 3)};
    s->out[0].type = ig_tensor_type(IG_UINT8, 3, dims);
    return IG_OK;
}

static ig_status image_reference(const ig_call *c) {
    IG_TRY(ig_check_choice(c->node, "pixel_format", pixel_formats));
    int format = ig_attr_choice(c->node, "pixel_format", pixel_formats);
    ig_image decoded = {0};
    IG_TRY(decode(c->scratch, (stream){c->in[0]->data, ig_count(c->in[0]), 0}, &decoded));
    int channels = format == GRAYSCALE ? 1 : 3;
    ig_tensor layout = {
        .dtype = IG_UINT8, .rank = 3, .dim = {decoded.height, decoded.width, channels}};
    IG_TRY(ig_allocate(c, 0, &layout));
    uint8_t *to = c->out[0]->data;
    for (int64_t i = 0; i < decoded.height * decoded.width; i++, to += channels) {
        const uint8_t *rgb = decoded.rgb + 3 * i;
        if (format == GRAYSCALE) /* ITU-R BT.601 luma */
            *to = (uint8_t)((299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000);
        else
            for (int j = 0; j < 3; j++) to[j] = rgb[format == BGR ? 2 - j : j];
    }
    return IG_OK;
}

const ig_op ig_image_ops[] = {
    {.name = "ImageDecoder",
     .since = 20,
     .inputs = "T",
     .T = IG_ONLY(IG_UINT8),
     .attrs = IG_ATTRS(IG_TEXT("pixel_format", "RGB")),
     .flags = IG_OP_DYNAMIC,
     .shape = image_shape,
     .reference = image_reference},
    {0},
};
