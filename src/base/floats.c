/* The encodings of the float types of 16 bits or fewer. */
#include "base/dtype.h"

#include <math.h>
#include <string.h>

enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023 };
enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

/* Which codes are not numbers. */
typedef enum specials {
    IEEE,          /* the top exponent holds the infinities and NaNs */
    TOP_IS_NAN,    /* only the top code of each sign is NaN */
    NO_MINUS_ZERO, /* the code of -0 is NaN */
    ALL_FINITE
} specials;

typedef struct float_format {
    int exponent_bits, mantissa_bits, bias;
    specials specials;
} float_format;

static const float_format formats[IG_DTYPE_COUNT] = {
    [IG_FLOAT16] = {5, 10, 15, IEEE},
    [IG_BFLOAT16] = {8, 7, 127, IEEE},
    [IG_FLOAT8E5M2] = {5, 2, 15, IEEE},
    [IG_FLOAT8E4M3FN] = {4, 3, 7, TOP_IS_NAN},
    [IG_FLOAT8E4M3FNUZ] = {4, 3, 8, NO_MINUS_ZERO},
    [IG_FLOAT8E5M2FNUZ] = {5, 2, 16, NO_MINUS_ZERO},
    [IG_FLOAT6E2M3] = {2, 3, 1, ALL_FINITE},
    [IG_FLOAT6E3M2] = {3, 2, 3, ALL_FINITE},
    [IG_FLOAT4E2M1] = {2, 1, 1, ALL_FINITE},
};

static uint32_t sign_bit(const float_format *f) {
    return 1u << (f->exponent_bits + f->mantissa_bits);
}

/* The code of the largest finite number. */
static uint32_t largest_code(const float_format *f) {
    uint32_t top = sign_bit(f) - 1;
    if (f->specials == IEEE) return top - (1u << f->mantissa_bits);
    return f->specials == TOP_IS_NAN ? top - 1 : top;
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline double decode_magnitude(const float_format *f, uint32_t code) {
    uint32_t largest = largest_code(f);
    if (code > largest) return f->specials == IEEE && code == largest + 1 ? INFINITY : NAN;
    uint32_t one = 1u << f->mantissa_bits;
    int exponent = (int)(code >> f->mantissa_bits);
    uint32_t significand = exponent ? one + (code & (one - 1)) : code;
    return significand * power_of_two((exponent ? exponent : 1) - f->bias - f->mantissa_bits);
}

static inline double decode(const float_format *f, uint32_t bits) {
    static const double signs[] = {1, -1}; /* a branch on the sign is mispredicted half the time */
    uint32_t sign = sign_bit(f);
    if (f->specials == NO_MINUS_ZERO && bits == sign) return NAN;
    return copysign(decode_magnitude(f, bits & (sign - 1)), signs[(bits & sign) != 0]);
}

/* Whole models come in float16, so it gets a copy of the code with its format built in. */
double ig_decode_float(ig_dtype dtype, uint32_t bits) {
    if (dtype == IG_FLOAT16) return decode(&formats[IG_FLOAT16], bits);
    if (dtype == IG_FLOAT8E8M0) return bits == E8M0_NAN ? NAN : power_of_two((int)bits - E8M0_BIAS);
    return decode(&formats[dtype], bits);
}

/* The nearest code, as if the exponent had no upper limit. */
static inline uint32_t round_magnitude(const float_format *f, double magnitude) {
    uint64_t bits, one = (uint64_t)1 << DOUBLE_MANTISSA;
    memcpy(&bits, &magnitude, sizeof bits);
    int exponent = (int)(bits >> DOUBLE_MANTISSA) - DOUBLE_BIAS + f->bias;
    int dropped = DOUBLE_MANTISSA - f->mantissa_bits;
    if (exponent < 1) {
        dropped += 1 - exponent;
        exponent = 1;
    }
    if (dropped > DOUBLE_MANTISSA + 1) return 0;
    uint64_t significand = one + (bits & (one - 1));
    uint64_t half = (uint64_t)1 << (dropped - 1), odd = significand >> dropped & 1;
    uint32_t rounded = (uint32_t)((significand + half - 1 + odd) >> dropped);
    /* The leading one, and any carry, add to the exponent field. */
    return ((uint32_t)(exponent - 1) << f->mantissa_bits) + rounded;
}

static uint32_t encode_nan(const float_format *f, uint32_t sign) {
    switch (f->specials) {
    case IEEE: return sign | (largest_code(f) + 1) | 1u << (f->mantissa_bits - 1);
    case TOP_IS_NAN: return sign | (largest_code(f) + 1);
    case NO_MINUS_ZERO: return sign_bit(f);
    default: return sign ^ sign_bit(f); /* a zero, the same one that ONNX's reference picks */
    }
}

/* This type holds only powers of two, so a tie has no even side and goes up. */
static uint32_t encode_e8m0(double value, bool saturate) {
    if (isnan(value)) return E8M0_NAN;
    value = fabs(value);
    if (value < power_of_two(-E8M0_BIAS)) return saturate ? 0 : E8M0_NAN;
    if (value > power_of_two(E8M0_BIAS)) return saturate ? E8M0_NAN - 1 : E8M0_NAN;
    int exponent;
    double fraction = frexp(value, &exponent);
    return (uint32_t)(exponent - (fraction < 0.75) + E8M0_BIAS);
}

static inline uint32_t encode(const float_format *f, double value, bool saturate) {
    uint32_t sign = (signbit(value) != 0) * sign_bit(f);
    if (isnan(value)) return encode_nan(f, sign);
    uint32_t code = round_magnitude(f, fabs(value)), largest = largest_code(f);
    if (code > largest) {
        if (saturate || f->specials == ALL_FINITE) return sign | largest;
        return f->specials == IEEE ? sign | (largest + 1) : encode_nan(f, sign);
    }
    return code == 0 && f->specials == NO_MINUS_ZERO ? 0 : sign | code;
}

uint32_t ig_encode_float(ig_dtype dtype, double value, bool saturate) {
    if (dtype == IG_FLOAT16) return encode(&formats[IG_FLOAT16], value, false);
    if (dtype == IG_FLOAT8E8M0) return encode_e8m0(value, saturate);
    return encode(&formats[dtype], value, saturate && ig_dtype_in(dtype, IG_FLOAT8S));
}
