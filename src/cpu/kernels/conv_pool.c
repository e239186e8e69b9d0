/* Finds the windows of a pool that each block of a Conv completes. */
#include "cpu/kernels/conv_pool.h"

#include "cpu/kernels/pool.h"
#include "cpu/loops.h"
#include "ops/fused/conv_pool.h"

enum { DOWN, ACROSS };

struct ig_conv_pool {
    const ig_pool *pool;
    const ig_blocks *blocks;
    ig_window window;
    int64_t tile[2], tiles[2]; /* a tile's pixels, and an image's tiles */
    ig_workspace streaks;
    size_t leftovers; /* their place in the scratch */
};

/* The consecutive tasks that a worker has just run. */
typedef struct streak {
    int64_t first, end;
} streak;

/* The windows of a block that begin before tile `known`; none if that is 0. */
typedef struct leftover {
    ig_block block;
    int64_t known;
} leftover;

const ig_conv_pool *ig_prepare_conv_pool(ig_launch *launch, ig_arena *arena,
                                         const ig_blocks *blocks, int tile_height, int tile_width) {
    if (!ig_has_pool(launch->node)) return NULL;
    ig_pool_room room;
    ig_conv_pool *p = IG_NEW(arena, ig_conv_pool, 1);
    *p = (ig_conv_pool){.blocks = blocks, .tile = {tile_height, tile_width}};
    p->window = ig_window_of(ig_pool_of(launch->node, &room), 2, launch->out[0]->dim + 1,
                             launch->out[1]->dim + 1, NULL);
    p->pool = ig_plan_pool(arena, &p->window, false);
    for (int axis = DOWN; axis <= ACROSS; axis++)
        p->tiles[axis] = ig_ceil_div(p->window.input[axis], p->tile[axis]);
    p->streaks = ig_reserve_workspace(launch, blocks->threads, sizeof(streak));
    p->leftovers = ig_reserve_scratch(launch, ig_block_count(blocks) * (int64_t)sizeof(leftover));
    return p;
}

static leftover *leftovers_of(const ig_launch *launch, const ig_conv_pool *p) {
    return (leftover *)((char *)launch->scratch + p->leftovers);
}

/* Along an axis, how many windows have a tap ahead of a tile: their first, or their `last`. */
static int64_t windows_before(const ig_conv_pool *p, int axis, int64_t tile, bool last) {
    const ig_window *w = &p->window;
    if (tile <= 0) return 0;
    if (tile >= p->tiles[axis]) return w->output[axis];
    int64_t room = tile * p->tile[axis] + w->pad_begin[axis] - (last ? w->kernel[axis] - 1 : 0);
    return ig_min(ig_ceil_div(ig_max(0, room), w->stride[axis]), w->output[axis]);
}

/* The windows that end in a block, as far as they do so in one line of tiles. */
typedef struct area {
    int64_t image, top, bottom, left, right;
} area;

static area windows_ending(const ig_conv_pool *p, const ig_block *block, int64_t line) {
    int64_t down = line % p->tiles[DOWN], first = block->row - line * p->tiles[ACROSS];
    return (area){.image = line / p->tiles[DOWN],
                  .top = windows_before(p, DOWN, down, true),
                  .bottom = windows_before(p, DOWN, down + 1, true),
                  .left = windows_before(p, ACROSS, first, true),
                  .right = windows_before(p, ACROSS, first + block->rows, true)};
}

static bool reaches_line(const ig_conv_pool *p, const ig_block *block, int64_t line) {
    return line * p->tiles[ACROSS] < block->row + block->rows;
}

void ig_fetch_pool(const ig_launch *launch, const ig_conv_pool *p, const ig_block *block,
                   ig_fetch *fetch) {
    if (!p) return;
    const ig_tensor *out = launch->out[1];
    for (int64_t line = block->row / p->tiles[ACROSS]; reaches_line(p, block, line); line++) {
        area a = windows_ending(p, block, line);
        for (int64_t y = a.top; y < a.bottom && a.left < a.right; y++)
            ig_add_fetch(fetch, (float *)out->data + block->column, ig_row_stride(out),
                         (a.image * out->dim[1] + y) * out->dim[2] + a.left, a.right - a.left,
                         block->columns);
    }
}

/* Where the windows end, in line `y` of the area, that begin before tile `known`. */
static int64_t end_of_unknown(const ig_conv_pool *p, const area *a, int64_t y, int64_t known) {
    if (!known) return a->left;
    int64_t top = ig_max(0, y * p->window.stride[DOWN] - p->window.pad_begin[DOWN]);
    int64_t line = a->image * p->tiles[DOWN] + top / p->tile[DOWN];
    int64_t count = windows_before(p, ACROSS, known - line * p->tiles[ACROSS], false);
    return ig_max(a->left, ig_min(a->right, count));
}

/* Of the windows that end in the block, pools those that begin before tile `known` if `late`, and
 * else the others. Returns whether there are any of the first kind. */
static bool pool_windows(const ig_launch *launch, const ig_conv_pool *p, const ig_block *block,
                         int64_t known, bool late) {
    bool has_unknown = false;
    for (int64_t line = block->row / p->tiles[ACROSS]; reaches_line(p, block, line); line++) {
        area a = windows_ending(p, block, line);
        for (int64_t y = a.top; y < a.bottom; y++) {
            int64_t middle = end_of_unknown(p, &a, y, known);
            ig_pool_part part = {.line = a.image * p->window.output[DOWN] + y,
                                 .first = late ? a.left : middle,
                                 .end = late ? middle : a.right,
                                 .channel = block->column,
                                 .channels = block->columns};
            if (part.first < part.end)
                ig_max_pool_part(p->pool, launch->out[0], launch->out[1], part);
            has_unknown |= middle > a.left;
        }
    }
    return has_unknown;
}

/* The first tile of the tasks from `first` to `task` that have the same columns as the last. */
static int64_t first_tile(const ig_blocks *b, int64_t first, int64_t task) {
    if (b->split == IG_SPLIT_ROWS)
        first += (task - first) % b->column_blocks;
    else
        first = ig_max(first, task - task % b->row_blocks);
    return ig_block_at(b, first).row;
}

void ig_pool_block(const ig_launch *launch, const ig_conv_pool *p, int64_t task,
                   const ig_block *block, int worker) {
    if (!p) return;
    streak *s = ig_workspace_of(launch, p->streaks, worker);
    if (task != s->end) s->first = task;
    s->end = task + 1;
    int64_t known = s->first ? first_tile(p->blocks, s->first, task) : 0;
    bool has_unknown = pool_windows(launch, p, block, known, false);
    leftovers_of(launch, p)[task] = (leftover){*block, has_unknown ? known : 0};
}

typedef struct cleanup {
    const ig_launch *launch;
    const ig_conv_pool *pool;
} cleanup;

static void pool_leftovers(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const cleanup *c = job;
    const leftover *left = leftovers_of(c->launch, c->pool);
    for (int64_t i = first; i < end; i++)
        pool_windows(c->launch, c->pool, &left[i].block, left[i].known, true);
}

void ig_run_pooled_blocks(const ig_launch *launch, const ig_conv_pool *p, const ig_blocks *blocks,
                          ig_task_fn task) {
    for (int worker = 0; p && worker < blocks->threads; worker++)
        *(streak *)ig_workspace_of(launch, p->streaks, worker) = (streak){0};
    ig_run_blocks(launch, blocks, task);
    if (!p) return;
    leftover *left = leftovers_of(launch, p);
    int64_t tasks = ig_block_count(blocks), count = 0;
    for (int64_t i = 0; i < tasks; i++)
        if (left[i].known) left[count++] = left[i];
    ig_parallel_ranges(blocks->threads, count, ig_count(launch->out[0]) / tasks, pool_leftovers,
                       &(cleanup){launch, p});
}
