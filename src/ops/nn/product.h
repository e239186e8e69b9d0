/* The loop under every reference convolution and matrix product: dot products of rows with columns,
 * over any rectangle of the result. */
#ifndef IG_OPS_NN_PRODUCT_H
#define IG_OPS_NN_PRODUCT_H

#include "ops/nn/numbers.h"

typedef struct ig_span {
    int64_t first, end;
} ig_span;

/* A rectangle of one matrix in a stack of them. */
typedef struct ig_rectangle {
    int64_t matrix;
    ig_span rows, columns;
} ig_rectangle;

/* Takes the next rectangle off a range of elements of such a stack. False once it is empty. */
bool ig_take_rectangle(ig_span *range, int64_t rows, int64_t columns, ig_rectangle *next);

/* Rows and columns have `segments` pieces of `length` numbers each. */
typedef struct ig_contraction {
    bool integer;
    int64_t segments, length;
    void *self;
    /* Sets absent[s] for each segment that it leaves out, and clears it for the others. */
    void (*read_row)(void *self, int64_t row, ig_number *to, bool *absent);
    void (*read_column)(void *self, int64_t column, ig_number *to);
    void (*write)(void *self, int64_t row, int64_t column, ig_number sum);

    /* Set by ig_reserve_contraction. */
    int64_t panel_rows;
    ig_number *panel, *column;
    bool *absent;
} ig_contraction;

/* `rows` is the most that one call will be given. */
void ig_reserve_contraction(ig_contraction *p, int64_t rows, ig_arena *scratch);
void ig_contract(const ig_contraction *p, ig_span rows, ig_span columns);

#endif
