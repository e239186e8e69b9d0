// Compares instructions, or CUDA expressions, with the host on many operands.
//
// A family is a function that states each form's result for one set of operands. It is called
// once to write a kernel with all its forms, and then for each set to check that kernel's output.
#ifndef SIM_FORMS_H
#define SIM_FORMS_H

#include "harness.h"

// Instructions read the 32-bit registers a, b, c, their low halves ha, hb, hc, the 64-bit A, B, C,
// and the predicates p, q (the low bits of c). They write one of d, hd, D and the predicate r.
// An expression starts with `=`, and reads the floats x, y or the doubles X, Y.
typedef struct {
    uint64_t A, B, C;
    uint32_t a, b, c;
} operands;

enum { EDGE_COUNT = 32 };

// Operands are every pair of these, and as many random ones.
typedef struct {
    uint32_t narrow[EDGE_COUNT];
    uint64_t wide[EDGE_COUNT];
} edge_values;

void check_family(void (*family)(operands), const edge_values *edges);

void form16(const char *text, uint16_t expected);
void form32(const char *text, uint32_t expected);
void form64(const char *text, uint64_t expected);
void form_predicate(const char *text, bool expected);
// Any NaN matches any other; `steps` is how many representable values the result may be out.
void form_float(const char *text, float expected, int steps);
void form_double(const char *text, double expected, int steps);
// The next form's result is unspecified for these operands unless `condition` holds.
void provided(bool condition);

#endif
