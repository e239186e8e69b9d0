/* The weights of interpolation in any number of dimensions. */
#include "ops/nn/stencil.h"

#include <math.h>

double ig_cubic_weight(double distance, double a) {
    double x = fabs(distance);
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

ig_neighbours ig_neighbours_of(double position, int count) {
    position = fmin(fmax(position, -0x1p52), 0x1p52);
    if (count == 1) return (ig_neighbours){1, {(int64_t)nearbyint(position)}, {1}};
    ig_neighbours n = {.count = count};
    for (int i = 0; i < count; i++) {
        n.index[i] = (int64_t)floor(position) - count / 2 + 1 + i;
        double distance = (double)n.index[i] - position;
        n.weight[i] = count == 2 ? 1 - fabs(distance) : ig_cubic_weight(distance, -0.75);
    }
    return n;
}

ig_stencil ig_new_stencil(ig_arena *arena, int rank, int neighbours) {
    int64_t most = 1;
    for (int axis = 0; axis < rank; axis++) most *= neighbours;
    return (ig_stencil){0, IG_NEW(arena, int64_t, most), IG_NEW(arena, double, most)};
}

void ig_fill_stencil(ig_stencil *s, int rank, const int64_t *dims, const ig_neighbours *axes) {
    s->count = 1;
    s->offset[0] = 0;
    s->weight[0] = 1;
    for (int axis = 0; axis < rank; axis++) {
        ig_neighbours inside = {0};
        for (int k = 0; k < axes[axis].count; k++) {
            if (axes[axis].index[k] < 0 || axes[axis].index[k] >= dims[axis]) continue;
            inside.index[inside.count] = axes[axis].index[k];
            inside.weight[inside.count++] = axes[axis].weight[k];
        }
        /* Each neighbour repeats the list so far; the first overwrites it, and so comes last. */
        for (int k = inside.count - 1; k >= 0; k--) {
            for (int64_t i = 0; i < s->count; i++) {
                s->offset[k * s->count + i] = s->offset[i] * dims[axis] + inside.index[k];
                s->weight[k * s->count + i] = s->weight[i] * inside.weight[k];
            }
        }
        s->count *= inside.count;
    }
}
