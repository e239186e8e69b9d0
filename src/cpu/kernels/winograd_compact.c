/* Winograd's F(4, 3) with weights that keep their size, and are transformed in the cache just
 * before each use. That costs arithmetic, and saves a layer with few tiles from waiting on memory.
 *
 * It takes any Conv without a stride. A kernel is cut into pieces of three taps a side, each of
 * which adds to the products' depth, as does each slice of a volume's kernel. Narrow groups are
 * bundled until they fill a vector, with zeros between them. */
#include <string.h>

#include "cpu/kernels/slice_tile.h"
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd_layer.h"
#include "passes/exact.h"

enum { SCHEME_VARIANT, TILES_VARIANT };
enum {
    CHUNK = 32,         /* channels whose weights are transformed together */
    PIECE = 3,          /* taps along an axis */
    POINTS = 6,         /* planes along an axis */
    DEEPEST = 4096,     /* of the products; each thread holds that many inputs of every plane */
    MOST_BUNDLED = 4,   /* groups */
    PANELS_PER_TASK = 2 /* at most */
};

/* The weights are [bundle][panel][piece][chunk], each in a slot of [channel][vector][tap][lane]. */
typedef struct layout {
    int64_t group_channels, group_filters;
    int64_t bundles, channels, filters; /* the last two of one bundle */
    int64_t kernel[IG_AXES], piece_size[IG_AXES], pieces_along[IG_AXES];
    int64_t pieces, chunks, panels; /* the last two of one bundle */
    int64_t taps, slot_floats;
} layout;

typedef struct compact {
    ig_winograd_layer layer;
    layout weights;
    ig_blocks blocks; /* rows are tiles, and each panel counts as IG_PANEL columns */
    ig_winograd_mix mixes[POINTS];
    ig_workspace tile_space, input_space, filter_space, product_space;
} compact;

/* Some channels or filters. */
typedef struct part {
    int64_t first, count;
} part;

/* Of parts of `size`, except that the last takes from the one before to fill a vector. */
static part part_of(int64_t total, int64_t size, int64_t index) {
    int64_t first = ig_min(index * size, total - IG_LANES), end = (index + 1) * size;
    return (part){first, (end < total ? ig_min(end, total - IG_LANES) : total) - first};
}

static int64_t vectors_for(int64_t filters) {
    return filters <= IG_SLICE / 2 ? IG_SLICE_VECTORS / 2 : IG_SLICE_VECTORS;
}

/* The fewest groups that fill a vector, or 0. */
static int64_t bundle_size(const ig_node *node) {
    const ig_tensor *w = node->in[1]->fact.constant;
    int64_t groups = ig_attr_int(node, "group"), width = ig_min(w->dim[0] / groups, w->dim[1]);
    for (int64_t size = 1; size <= MOST_BUNDLED && width > 1; size++)
        if (groups % size == 0 && size * width >= IG_LANES) return size;
    return 0;
}

static layout lay_out(const ig_tactic *tactic, const ig_node *node) {
    const ig_tensor *w = node->in[1]->fact.constant;
    int64_t groups = ig_attr_int(node, "group"), size = bundle_size(node);
    layout l = {.group_channels = w->dim[1],
                .group_filters = w->dim[0] / groups,
                .bundles = groups / size,
                .piece_size = {1, ig_tiling_down(tactic->variant[SCHEME_VARIANT]).kernel, PIECE},
                .pieces = 1};
    l.channels = size * l.group_channels;
    l.filters = size * l.group_filters;
    for (int axis = 0; axis < IG_AXES; axis++) {
        int dim = axis - IG_AXES + w->rank;
        l.kernel[axis] = dim < 2 ? 1 : w->dim[dim];
        l.pieces_along[axis] = ig_ceil_div(l.kernel[axis], l.piece_size[axis]);
        l.pieces *= l.pieces_along[axis];
    }
    l.chunks = ig_ceil_div(l.channels, CHUNK);
    l.panels = ig_ceil_div(l.filters, IG_SLICE);
    l.taps = l.piece_size[IG_HEIGHT_AXIS] * PIECE;
    l.slot_floats = ig_min(l.channels, CHUNK) * vectors_for(l.filters) * l.taps * IG_LANES;
    return l;
}

static int64_t panel_floats(const layout *l) {
    return l->pieces * l->chunks * l->slot_floats;
}

static void find_first_tap(const layout *l, int64_t piece, int64_t *tap) {
    for (int axis = IG_AXES - 1; axis >= 0; piece /= l->pieces_along[axis--])
        tap[axis] = piece % l->pieces_along[axis] * l->piece_size[axis];
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node) || !bundle_size(node)) return false;
    ig_tiling t = ig_tiling_of(tactic->variant[SCHEME_VARIANT]);
    layout l = lay_out(tactic, node);
    for (int axis = t.flat ? IG_WIDTH_AXIS : IG_HEIGHT_AXIS; axis < IG_AXES; axis++)
        if (l.kernel[axis] == 1 || !ig_suits_tiles(node, axis, 1)) return false;
    return l.pieces * l.channels <= DEEPEST && !ig_is_exact_product(node);
}

static ig_blocks plan_blocks(const ig_tactic *tactic, const ig_winograd_layer *w, const layout *l,
                             int threads) {
    int64_t panels = l->bundles * l->panels;
    ig_blocks b = {.extent = {1, w->tiles, l->pieces * l->channels, panels * IG_PANEL},
                   .split = IG_SPLIT_ROWS,
                   .row_blocks = ig_ceil_div(w->tiles, tactic->variant[TILES_VARIANT]),
                   .column_blocks = ig_ceil_div(panels, PANELS_PER_TASK),
                   .threads = threads};
    ig_cut_finer(&b, &b.column_blocks, panels, threads);
    ig_cut_finer(&b, &b.row_blocks, ig_ceil_div(w->tiles, IG_TILE_ROWS), threads);
    return b;
}

/* The factors are fitted to Zen 3, on the scale of the other Winograd tactics. */
static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_winograd_layer w =
        ig_tile_layer(ig_estimated_geometry(node), tactic->variant[SCHEME_VARIANT]);
    layout l = lay_out(tactic, node);
    ig_blocks b = plan_blocks(tactic, &w, &l, threads);
    double planes = w.down.inputs * w.across.inputs, tiles = (double)w.tiles;
    double in_vectors = (double)(l.bundles * l.pieces * ig_ceil_div(l.channels, IG_LANES));
    double out_vectors =
        (double)(l.bundles * ig_round_up(ig_ceil_div(l.filters, IG_LANES), IG_SLICE_VECTORS / 2));
    double repeats = ceil((double)threads / (double)(b.row_blocks * l.bundles));
    double transforms = 4 * planes * tiles * (in_vectors * repeats + out_vectors);
    double steps = planes * out_vectors * (double)b.extent.depth;
    double slowness = vectors_for(l.filters) < IG_SLICE_VECTORS ? 2 : 1.25;
    double products = steps * (tiles / IG_FMAS_PER_CYCLE * slowness + 2 * (double)b.row_blocks);
    double memory = (double)(l.bundles * l.panels * panel_floats(&l)) * IG_MEMORY_FLOAT_CYCLES;
    return ig_blocks_seconds(&b,
                             transforms + fmax(products, memory) + 0.25 * fmin(products, memory));
}

/* ---- Packing ---- */

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    layout l = lay_out(tactic, node);
    return (size_t)(l.bundles * l.panels * panel_floats(&l)) * sizeof(float);
}

/* Puts one piece of one filter's taps for one channel into its lane. */
static void pack_taps(const layout *l, float *lane, const float *taps, const int64_t *first) {
    int64_t height = l->kernel[IG_HEIGHT_AXIS], width = l->kernel[IG_WIDTH_AXIS];
    int64_t rows = ig_min(l->piece_size[IG_HEIGHT_AXIS], height - first[IG_HEIGHT_AXIS]);
    int64_t columns = ig_min(PIECE, width - first[IG_WIDTH_AXIS]);
    taps += (first[IG_DEPTH_AXIS] * height + first[IG_HEIGHT_AXIS]) * width + first[IG_WIDTH_AXIS];
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0; x < columns; x++)
            lane[(y * PIECE + x) * IG_LANES] = taps[y * width + x];
}

/* `w` is at the bundle's first filter. */
static void pack_slot(const layout *l, float *slot, const float *w, part filters, part channels,
                      const int64_t *first_tap) {
    int64_t taps = l->kernel[0] * l->kernel[1] * l->kernel[2];
    int64_t vectors = vectors_for(filters.count), vector_floats = l->taps * IG_LANES;
    for (int64_t f = 0; f < filters.count; f++) {
        int64_t filter = filters.first + f;
        int64_t shift = channels.first - filter / l->group_filters * l->group_channels;
        int64_t end = ig_min(channels.count, l->group_channels - shift);
        for (int64_t c = ig_max(0, -shift); c < end; c++)
            pack_taps(l, slot + (c * vectors + f / IG_LANES) * vector_floats + f % IG_LANES,
                      w + (filter * l->group_channels + c + shift) * taps, first_tap);
    }
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    layout l = lay_out(tactic, node);
    float *slot = packed;
    for (int64_t panel = 0; panel < l.bundles * l.panels; panel++) {
        const float *w = in[1]->data;
        w += panel / l.panels * l.filters * ig_count_from(in[1], 1);
        for (int64_t piece = 0; piece < l.pieces; piece++) {
            int64_t first_tap[IG_AXES];
            find_first_tap(&l, piece, first_tap);
            for (int64_t chunk = 0; chunk < l.chunks; chunk++, slot += l.slot_floats)
                pack_slot(&l, slot, w, part_of(l.filters, IG_SLICE, panel % l.panels),
                          part_of(l.channels, CHUNK, chunk), first_tap);
        }
    }
}

/* ---- Products ---- */

/* One row of the planes, for one chunk and one panel. */
typedef struct plane_row {
    const float *inputs;   /* [plane][tile][CHUNK] */
    const ig_vec *filters; /* [plane][channel][vector] */
    float *products;       /* [plane][tile][IG_SLICE] */
    int64_t input_stride, product_stride, depth;
    uintptr_t ahead, ahead_step; /* in the weights that follow */
    ig_fetch *fetch;
} plane_row;

IG_INLINE void multiply_tile(const float *a, const ig_vec *b, float *c, int64_t depth,
                             const int height, const int vectors) {
    ig_slice_sums sum;
    const float *rows[IG_TILE_ROWS];
    IG_EACH (i, height) {
        rows[i] = a + i * CHUNK;
        IG_EACH (j, vectors) sum[i][j] = ig_zero();
    }
    ig_add_slice_product(sum, rows, b, depth, height, vectors);
    IG_EACH (i, height) {
        float *row = c + i * IG_SLICE;
        IG_EACH (j, vectors) ig_store(row + j * IG_LANES, sum[i][j] + ig_load(row + j * IG_LANES));
    }
}

/* Fetches a share of the next weights, and the same tile's inputs in the next row of planes. */
IG_INLINE void prefetch_for_tile(plane_row *r, const float *a, const int height) {
    for (uintptr_t at = 0; at < r->ahead_step; at += IG_CACHE_LINE)
        __builtin_prefetch((const void *)(r->ahead + at), 0, 2);
    r->ahead += r->ahead_step;
    uintptr_t next = (uintptr_t)a + (uintptr_t)(POINTS * r->input_stride) * sizeof(float);
    IG_EACH (line, height * CHUNK * (int)sizeof(float) / IG_CACHE_LINE)
        __builtin_prefetch((const void *)(next + line * IG_CACHE_LINE), 0, 2);
    if (r->fetch->count) ig_fetch_some(r->fetch);
}

IG_INLINE void multiply_tiles(plane_row *r, int64_t first, int64_t end, const int height,
                              const int vectors) {
    for (int j = 0; j < POINTS; j++) {
        const float *a = r->inputs + j * r->input_stride;
        float *c = r->products + j * r->product_stride;
        for (int64_t t = first; t < end; t += height) {
            prefetch_for_tile(r, a + t * CHUNK, height);
            multiply_tile(ig_opaque(a + t * CHUNK), r->filters + j * r->depth * vectors,
                          c + t * IG_SLICE, r->depth, height, vectors);
        }
    }
}

#define DEFINE_TILES(height)                                                                       \
    static void narrow_##height(plane_row *r, int64_t first, int64_t end) {                        \
        multiply_tiles(r, first, end, height, IG_SLICE_VECTORS / 2);                               \
    }                                                                                              \
    static void wide_##height(plane_row *r, int64_t first, int64_t end) {                          \
        multiply_tiles(r, first, end, height, IG_SLICE_VECTORS);                                   \
    }
#define LIST_TILES(height) [height] = {narrow_##height, wide_##height},

IG_EACH_TILE_HEIGHT(DEFINE_TILES)
static void (*const multipliers[IG_TILE_ROWS + 1][2])(plane_row *, int64_t,
                                                      int64_t) = {IG_EACH_TILE_HEIGHT(LIST_TILES)};

/* A block of tiles on its way through a task. */
typedef struct work {
    ig_winograd_planes inputs; /* of the first chunk; the others follow */
    ig_winograd_planes products;
    ig_vec *filters;
    ig_fetch fetch;
} work;

static int64_t plane_count(const compact *c) {
    return c->layer.down.inputs * c->layer.across.inputs;
}

static void multiply_panel(const compact *c, work *w, const float *slot) {
    const layout *l = &c->weights;
    int64_t tiles = w->products.tile_count, vectors = vectors_for(w->products.channels);
    ig_row_split split = ig_split_rows(tiles, IG_TILE_ROWS);
    int64_t slot_bytes = l->slot_floats * (int64_t)sizeof(float);
    plane_row r = {.inputs = w->inputs.data,
                   .filters = w->filters,
                   .input_stride = w->inputs.plane_stride,
                   .product_stride = w->products.plane_stride,
                   .ahead_step = (uintptr_t)ig_ceil_div(slot_bytes, plane_count(c) * split.count),
                   .fetch = &w->fetch};
    memset(w->products.data, 0, (size_t)(plane_count(c) * r.product_stride) * sizeof(float));
    for (int64_t step = 0; step < l->pieces * l->chunks; step++, slot += l->slot_floats) {
        r.depth = part_of(l->channels, CHUNK, step % l->chunks).count;
        r.ahead = (uintptr_t)slot + (uintptr_t)slot_bytes;
        for (int i = 0; i < c->layer.down.inputs; i++, r.inputs += POINTS * r.input_stride) {
            ig_winograd_filter_row(c->layer.scheme, &c->mixes[i], w->filters, (const ig_vec *)slot,
                                   r.depth * vectors);
            r.products = w->products.data + i * POINTS * r.product_stride;
            multipliers[split.height][vectors == IG_SLICE_VECTORS](&r, 0, split.tall_rows);
            if (split.tall_rows < tiles)
                multipliers[split.height - 1][vectors == IG_SLICE_VECTORS](&r, split.tall_rows,
                                                                           tiles);
        }
    }
}

/* ---- Running ---- */

static ig_workspace reserve_floats(ig_launch *launch, int64_t count) {
    return ig_reserve_workspace(launch, launch->threads, count * (int64_t)sizeof(float));
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    compact *c = launch->state = IG_NEW(arena, compact, 1);
    const layout *l = &c->weights;
    ig_geometry g = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    c->layer = ig_tile_layer(g, launch->tactic->variant[SCHEME_VARIANT]);
    c->layer.epilogue = ig_prepare_epilogue(launch, arena);
    c->weights = lay_out(launch->tactic, launch->node);
    c->blocks = plan_blocks(launch->tactic, &c->layer, l, launch->threads);
    c->layer.pool = ig_prepare_conv_pool(launch, arena, &c->blocks, c->layer.down.outputs,
                                         c->layer.across.outputs);
    ig_winograd_mixes(c->mixes);
    int64_t tiles = ig_block_rows(&c->blocks);
    c->tile_space =
        ig_reserve_workspace(launch, launch->threads, tiles * (int64_t)sizeof(ig_winograd_tile));
    c->input_space = reserve_floats(launch, l->pieces * l->chunks * plane_count(c) *
                                                ig_winograd_stride(tiles * CHUNK));
    c->filter_space = reserve_floats(launch, POINTS * CHUNK * IG_SLICE);
    c->product_space =
        reserve_floats(launch, plane_count(c) * ig_winograd_stride(tiles * IG_SLICE));
}

static void read_bundle(const ig_launch *launch, const ig_block *block, ig_winograd_planes inputs,
                        int64_t bundle, ig_winograd_tile *tiles) {
    const compact *c = launch->state;
    const layout *l = &c->weights;
    for (int64_t piece = 0; piece < l->pieces; piece++) {
        int64_t first_tap[IG_AXES];
        find_first_tap(l, piece, first_tap);
        ig_find_tiles(&c->layer, block, first_tap, tiles);
        for (int64_t chunk = 0; chunk < l->chunks; chunk++) {
            part channels = part_of(l->channels, CHUNK, chunk);
            inputs.channels = channels.count;
            ig_read_tiles(launch, &c->layer, &inputs, bundle * l->channels + channels.first);
            inputs.data += plane_count(c) * inputs.plane_stride;
        }
    }
}

/* Among the layer's filters. */
static part filters_of(const layout *l, int64_t panel) {
    part filters = part_of(l->filters, IG_SLICE, panel % l->panels);
    filters.first += panel / l->panels * l->filters;
    return filters;
}

static ig_winograd_planes planes_of(const ig_winograd_tile *tiles, int64_t count, float *data,
                                    int64_t width) {
    return (ig_winograd_planes){tiles, count, width, data, ig_winograd_stride(count * width),
                                width};
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const compact *c = launch->state;
    const layout *l = &c->weights;
    ig_block block = ig_block_at(&c->blocks, task);
    ig_winograd_tile *tiles = ig_workspace_of(launch, c->tile_space, worker);
    work w;
    w.inputs = planes_of(tiles, block.rows, ig_workspace_of(launch, c->input_space, worker), CHUNK);
    w.products =
        planes_of(tiles, block.rows, ig_workspace_of(launch, c->product_space, worker), IG_SLICE);
    w.filters = ig_workspace_of(launch, c->filter_space, worker);

    int64_t first = block.column / IG_PANEL, end = first + block.columns / IG_PANEL;
    part last = filters_of(l, end - 1);
    block.column = filters_of(l, first).first;
    block.columns = last.first + last.count - block.column;
    ig_fetch_tiles(launch, &c->layer, &c->blocks, task, &block, &w.fetch);
    ig_pace_fetch(&w.fetch, (end - first) * l->pieces * l->chunks * plane_count(c) *
                                ig_ceil_div(block.rows, IG_TILE_ROWS));
    for (int64_t panel = first; panel < end; panel++) {
        int64_t bundle = panel / l->panels;
        if (!ig_holds_rows(job, worker, &(ig_block){.row = bundle * c->layer.tiles + block.row}))
            read_bundle(launch, &block, w.inputs, bundle, tiles);
        part filters = filters_of(l, panel);
        w.products.channels = filters.count;
        multiply_panel(c, &w, (const float *)launch->packed + panel * panel_floats(l));
        ig_write_tiles(launch, &c->layer, &w.products, filters.first);
    }
    ig_pool_block(launch, c->layer.pool, task, &block, worker);
}

static ig_status run(const ig_launch *launch) {
    const compact *c = launch->state;
    ig_run_pooled_blocks(launch, c->layer.pool, &c->blocks, run_task);
    return IG_OK;
}

#define COMPACT(name_, scheme, tiles)                                                              \
    IG_CONV_TACTIC(name_, "Conv"), IG_PACKS_WEIGHTS(packed_bytes, pack),                           \
        .variant = {(scheme), (tiles)}, .fits = fits, .cost = cost, .prepare = prepare, .run = run

const ig_tactic IG_ISA(ig_compact_winograd_tactics)[] = {
    {COMPACT("winograd4_compact", IG_F4, 30)},
    {COMPACT("winograd4_flat", IG_F4_FLAT, 48)},
    {0},
};
