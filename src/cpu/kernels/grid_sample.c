/* Bilinear GridSample over images. The corners of a block of points are worked out once, and serve
 * every channel. */
#include <math.h>

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/vec.h"

enum { X, GRID };
enum { BLOCK = 256, CORNERS = 4, POINT_COST = 8 };

typedef struct sampler {
    int64_t channels, height, width, points, blocks;
    bool align_corners, border;
} sampler;

/* The two pixels around a position along one axis. One that is outside stands at the nearest
 * edge, and is `absent` unless the border is repeated. */
typedef struct neighbours {
    int64_t index[2];
    float weight[2];
    bool absent[2];
} neighbours;

typedef struct corners {
    int64_t offset[CORNERS][BLOCK];
    float weight[CORNERS][BLOCK];
    ig_ivec absent[CORNERS][BLOCK / IG_LANES];
} corners;

static bool fits_grid_sample(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_float32(tactic, node) && node->in[X]->fact.type.rank == 4 &&
           ig_attr_is(node, "mode", "linear") && !ig_attr_is(node, "padding_mode", "reflection");
}

static void prepare_grid_sample(ig_launch *launch, ig_arena *arena) {
    const int64_t *dim = launch->in[X]->dim;
    int64_t points = ig_count_from(launch->out[0], 2);
    sampler *s = launch->state = IG_NEW(arena, sampler, 1);
    *s = (sampler){dim[1],
                   dim[2],
                   dim[3],
                   points,
                   ig_ceil_div(points, BLOCK),
                   ig_attr_int(launch->node, "align_corners"),
                   ig_attr_is(launch->node, "padding_mode", "border")};
}

/* A NaN counts as far before the first pixel. */
IG_INLINE neighbours neighbours_of(const sampler *s, float coordinate, int64_t size) {
    double position = ((double)coordinate + 1) / 2 * (double)(size - s->align_corners);
    if (!s->align_corners) position -= 0.5;
    position = position > -2 ? position : -2;
    position = position < (double)size ? position : (double)size;
    int64_t first = (int64_t)floor(position);
    float fraction = (float)(position - (double)first);
    neighbours n = {.weight = {1 - fraction, fraction}};
    IG_EACH (i, 2) {
        n.index[i] = ig_max(0, ig_min(first + i, size - 1));
        n.absent[i] = !s->border && n.index[i] != first + i;
    }
    return n;
}

/* Fills whole vectors, by repeating the last point. */
static void find_corners(const sampler *s, const float *grid, int64_t count, corners *c) {
    for (int64_t i = 0; i < ig_round_up(count, IG_LANES); i++) {
        const float *point = grid + 2 * ig_min(i, count - 1);
        neighbours x = neighbours_of(s, point[0], s->width);
        neighbours y = neighbours_of(s, point[1], s->height);
        IG_EACH (k, CORNERS) {
            c->offset[k][i] = y.index[k / 2] * s->width + x.index[k % 2];
            c->weight[k][i] = y.weight[k / 2] * x.weight[k % 2];
            c->absent[k][i / IG_LANES][i % IG_LANES] = -(y.absent[k / 2] || x.absent[k % 2]);
        }
    }
}

static void sample_plane(float *out, const float *plane, const corners *c, int64_t count) {
    for (int64_t i = 0; i < count; i += IG_LANES) {
        ig_vec sum = ig_zero();
        IG_EACH (k, CORNERS) {
            ig_vec v = ig_zero();
            IG_EACH (lane, IG_LANES) v[lane] = plane[c->offset[k][i + lane]];
            v = ig_select(c->absent[k][i / IG_LANES], ig_zero(), v);
            sum = ig_fma(v, ig_load(c->weight[k] + i), sum);
        }
        ig_store_upto(out + i, sum, count - i);
    }
}

static void sample_blocks(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const sampler *s = launch->state;
    const float *x = launch->in[X]->data, *grid = launch->in[GRID]->data;
    float *y = launch->out[0]->data;
    corners c;
    for (int64_t block = first; block < end; block++) {
        int64_t image = block / s->blocks, point = block % s->blocks * BLOCK;
        int64_t count = ig_min(BLOCK, s->points - point);
        find_corners(s, grid + 2 * (image * s->points + point), count, &c);
        for (int64_t plane = image * s->channels; plane < (image + 1) * s->channels; plane++)
            sample_plane(y + plane * s->points + point, x + plane * s->height * s->width, &c,
                         count);
    }
}

static ig_status run_grid_sample(const ig_launch *launch) {
    const sampler *s = launch->state;
    int64_t cost = ig_min(BLOCK, s->points) * (s->channels + CORNERS) * POINT_COST;
    ig_parallel_ranges(launch->threads, launch->out[0]->dim[0] * s->blocks, cost, sample_blocks,
                       launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_grid_sample_tactics)[] = {
    {.name = "grid_sample",
     .op = "GridSample",
     .fits = fits_grid_sample,
     .prepare = prepare_grid_sample,
     .run = run_grid_sample},
    {0},
};
