/* The operations on two numbers, as the `variant` of their operators' rows. */
#ifndef IG_OPS_MATH_BINARY_H
#define IG_OPS_MATH_BINARY_H

typedef enum ig_binary {
    IG_B_ADD,
    IG_B_SUB,
    IG_B_MUL,
    IG_B_DIV,
    IG_B_MOD,  /* with the divisor's sign */
    IG_B_FMOD, /* with the dividend's sign */
    IG_B_POW,
    IG_B_MIN,
    IG_B_MAX,
    IG_B_MEAN,
    IG_B_PRELU,
    IG_B_AND, /* these three serve bools and bits alike */
    IG_B_OR,
    IG_B_XOR,
    IG_B_SHIFT_LEFT,
    IG_B_SHIFT_RIGHT,
    IG_B_EQUAL,
    IG_B_LESS,
    IG_B_LESS_EQUAL,
    IG_B_GREATER,
    IG_B_GREATER_EQUAL
} ig_binary;

#endif
