/* Reading and writing single elements of any type. All targets are little-endian. */
#include "base/tensor.h"
#include "base/truncate.h"

#include <string.h>

/* A packed element may straddle two bytes. */
static uint64_t get_packed(const uint8_t *bytes, int64_t index, int width) {
    const uint8_t *at = bytes + index * width / 8;
    int shift = (int)(index * width % 8);
    unsigned window = at[0] | (shift + width > 8 ? (unsigned)at[1] << 8 : 0);
    return window >> shift & ((1U << width) - 1);
}

static void put_packed(uint8_t *bytes, int64_t index, int width, uint64_t bits) {
    uint8_t *at = bytes + index * width / 8;
    int shift = (int)(index * width % 8);
    unsigned mask = ((1U << width) - 1) << shift, placed = (unsigned)(bits << shift) & mask;
    at[0] = (uint8_t)((at[0] & ~mask) | placed);
    if (mask >> 8) at[1] = (uint8_t)((at[1] & ~(mask >> 8)) | placed >> 8);
}

uint64_t ig_get_bits(const ig_tensor *t, int64_t index) {
    const uint8_t *bytes = t->data;
    int width = ig_dtype_bits(t->dtype);
    uint64_t bits = 0;
    switch (width) {
    case 8: return bytes[index];
    case 16: memcpy(&bits, bytes + 2 * index, 2); return bits;
    case 32: memcpy(&bits, bytes + 4 * index, 4); return bits;
    case 64: memcpy(&bits, bytes + 8 * index, 8); return bits;
    default: return get_packed(bytes, index, width);
    }
}

void ig_put_bits(ig_tensor *t, int64_t index, uint64_t bits) {
    uint8_t *bytes = t->data;
    int width = ig_dtype_bits(t->dtype);
    switch (width) {
    case 8: bytes[index] = (uint8_t)bits; break;
    case 16: memcpy(bytes + 2 * index, &bits, 2); break;
    case 32: memcpy(bytes + 4 * index, &bits, 4); break;
    case 64: memcpy(bytes + 8 * index, &bits, 8); break;
    default: put_packed(bytes, index, width, bits);
    }
}

int64_t ig_get_int(const ig_tensor *t, int64_t index) {
    if (ig_is_float(t->dtype)) return ig_real_to_integer(ig_get(t, index), IG_INT64);
    uint64_t bits = ig_get_bits(t, index);
    if (t->dtype == IG_BOOL) return bits != 0;
    if (!ig_dtype_in(t->dtype, IG_SIGNED | IG_ONLY(IG_INT4) | IG_ONLY(IG_INT2)))
        return (int64_t)bits;
    uint64_t sign = (uint64_t)1 << (ig_dtype_bits(t->dtype) - 1);
    return (int64_t)((bits ^ sign) - sign);
}

void ig_put_int(ig_tensor *t, int64_t index, int64_t value) {
    if (ig_is_float(t->dtype))
        ig_put(t, index, (double)value);
    else
        ig_put_bits(t, index, t->dtype == IG_BOOL ? value != 0 : (uint64_t)value);
}

double ig_get(const ig_tensor *t, int64_t index) {
    if (t->dtype == IG_FLOAT32) {
        float value;
        memcpy(&value, (const char *)t->data + 4 * index, 4);
        return value;
    }
    if (t->dtype == IG_FLOAT64) {
        double value;
        memcpy(&value, (const char *)t->data + 8 * index, 8);
        return value;
    }
    if (ig_is_float(t->dtype)) return ig_decode_float(t->dtype, (uint32_t)ig_get_bits(t, index));
    return t->dtype == IG_UINT64 ? (double)ig_get_bits(t, index) : (double)ig_get_int(t, index);
}

void ig_put(ig_tensor *t, int64_t index, double value) {
    if (t->dtype == IG_FLOAT32) {
        float rounded = (float)value;
        memcpy((char *)t->data + 4 * index, &rounded, 4);
    } else if (t->dtype == IG_FLOAT64) {
        memcpy((char *)t->data + 8 * index, &value, 8);
    } else if (ig_is_float(t->dtype)) {
        ig_put_bits(t, index, ig_encode_float(t->dtype, value, true));
    } else {
        ig_put_int(t, index,
                   t->dtype == IG_BOOL ? value != 0 : ig_real_to_integer(value, t->dtype));
    }
}

void ig_copy_elements(ig_tensor *to, int64_t to_index, const ig_tensor *from, int64_t from_index,
                      int64_t count) {
    int width = ig_element_bits(from);
    if (width % 8) {
        for (int64_t i = 0; i < count; i++)
            ig_put_bits(to, to_index + i, ig_get_bits(from, from_index + i));
    } else if (count > 0) {
        int64_t size = width / 8;
        memcpy((char *)to->data + to_index * size, (const char *)from->data + from_index * size,
               (size_t)(count * size));
    }
}
