/* Reading a plane between its pixels: the neighbours along each axis, and their combinations. */
#ifndef IG_OPS_NN_STENCIL_H
#define IG_OPS_NN_STENCIL_H

#include "base/arena.h"

enum { IG_MOST_NEIGHBOURS = 4 };

typedef struct ig_neighbours {
    int count;
    int64_t index[IG_MOST_NEIGHBOURS]; /* may be outside the plane, which reads as 0 */
    double weight[IG_MOST_NEIGHBOURS];
} ig_neighbours;

/* The 1, 2 or 4 neighbours of nearest, linear or cubic interpolation. NaN is far outside. */
ig_neighbours ig_neighbours_of(double position, int count);
/* Keys's cubic convolution kernel. */
double ig_cubic_weight(double distance, double a);

typedef struct ig_stencil {
    int64_t count;
    int64_t *offset;
    double *weight;
} ig_stencil;

ig_stencil ig_new_stencil(ig_arena *arena, int rank, int neighbours);
void ig_fill_stencil(ig_stencil *s, int rank, const int64_t *dims, const ig_neighbours *axes);

/* `step` is the distance between the plane's elements. */
static inline double ig_apply_stencil(const ig_stencil *s, const double *plane, int64_t step) {
    double sum = 0;
    for (int64_t i = 0; i < s->count; i++) sum += s->weight[i] * plane[s->offset[i] * step];
    return sum;
}

#endif
