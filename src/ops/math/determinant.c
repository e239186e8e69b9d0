/* Det, by Gaussian elimination with partial pivoting. */
#include "ops/math/rules.h"
#include "ops/math/stream.h"

#include <math.h>

static ig_status det_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[0], "input X", 2, IG_MAX_RANK));
    ig_type type = s->in[0]->type;
    type.rank -= 2;
    IG_TRY(ig_expect_dim(&type.dim[type.rank], type.dim[type.rank + 1], "the rows and columns"));
    s->out[0].type = type;
    return IG_OK;
}

/* Brings the largest entry of column k, from row k down, to row k. True if two rows swapped. */
static bool pivot(double *matrix, int64_t size, int64_t k) {
    double *top = matrix + k * size, *best = top;
    for (double *row = top; row < matrix + size * size; row += size)
        if (fabs(row[k]) > fabs(best[k]) || isnan(row[k])) best = row;
    for (int64_t j = k; j < size; j++) {
        double kept = top[j];
        top[j] = best[j];
        best[j] = kept;
    }
    return best != top;
}

static double determinant(double *matrix, int64_t size) {
    double product = 1;
    for (int64_t k = 0; k < size; k++) {
        if (pivot(matrix, size, k)) product = -product;
        const double *top = matrix + k * size;
        if (top[k] == 0) return 0;
        product *= top[k];
        for (int64_t i = k + 1; i < size; i++) {
            double *row = matrix + i * size, factor = row[k] / top[k];
            for (int64_t j = k + 1; j < size; j++) row[j] -= factor * top[j];
        }
    }
    return product;
}

static ig_status det_reference(const ig_call *c) {
    int64_t size = c->in[0]->dim[c->in[0]->rank - 1];
    double *matrices = ig_all_reals(c->scratch, c->in[0]);
    for (int64_t i = 0, end = ig_count(c->out[0]); i < end; i++)
        ig_put(c->out[0], i, determinant(matrices + i * size * size, size));
    return IG_OK;
}

const ig_op ig_determinant_ops[] = {
    {.name = "Det", .since = 11, .inputs = "f", .shape = det_shape, .reference = det_reference},
    {0},
};
