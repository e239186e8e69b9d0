/* The strided copies behind every operator that moves data. */
#include "ops/tensor/copy.h"

#include <stdlib.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* A transposing copy reads this many cache lines at a time, and uses each up before moving on. */
enum { STRIP_COLUMNS = 16 };

static const ig_block_axis single = {.count = 1};

/* 0 for the types that are packed. */
static int64_t element_bytes(const ig_tensor *t) {
    return ig_dtype_bits(t->dtype) / 8;
}

void ig_block_add(ig_block *block, int64_t count, int64_t to_stride, int64_t from_stride) {
    if (count == 1) return;
    if (block->rank) {
        ig_block_axis *last = &block->axes[block->rank - 1];
        if (last->to == count * to_stride && last->from == count * from_stride) {
            *last = (ig_block_axis){last->count * count, to_stride, from_stride};
            return;
        }
    }
    block->axes[block->rank++] = (ig_block_axis){count, to_stride, from_stride};
}

/* The innermost work of a block: rows and columns of contiguous runs. */
typedef struct plane {
    ig_block_axis rows, columns;
    int64_t run;
    int64_t strip; /* the columns to copy from every row before going on to the next ones */
} plane;

/* Inlined so that a constant `size` makes the memcpy one move. */
ALWAYS_INLINE void copy_cells(char *to, const char *from, plane p, int64_t unit, size_t size) {
    int64_t to_step = p.columns.to * unit, from_step = p.columns.from * unit;
    for (int64_t first = 0; first < p.columns.count; first += p.strip) {
        int64_t end = ig_min(first + p.strip, p.columns.count);
        for (int64_t row = 0; row < p.rows.count; row++) {
            char *target = to + row * p.rows.to * unit;
            const char *source = from + row * p.rows.from * unit;
            for (int64_t i = first; i < end; i++)
                memcpy(target + i * to_step, source + i * from_step, size);
        }
    }
}

static void copy_packed_plane(ig_tensor *to, int64_t to_start, const ig_tensor *from,
                              int64_t from_start, const plane *p) {
    for (int64_t row = 0; row < p->rows.count; row++)
        for (int64_t i = 0; i < p->columns.count; i++)
            ig_copy_elements(to, to_start + row * p->rows.to + i * p->columns.to, from,
                             from_start + row * p->rows.from + i * p->columns.from, p->run);
}

static void copy_plane(ig_tensor *to, int64_t to_start, const ig_tensor *from, int64_t from_start,
                       const plane *p) {
    int64_t unit = element_bytes(to);
    if (!unit) {
        copy_packed_plane(to, to_start, from, from_start, p);
        return;
    }
    char *target = (char *)to->data + to_start * unit;
    const char *source = (const char *)from->data + from_start * unit;
    switch (p->run * unit) {
    case 1: copy_cells(target, source, *p, unit, 1); break;
    case 2: copy_cells(target, source, *p, unit, 2); break;
    case 4: copy_cells(target, source, *p, unit, 4); break;
    case 8: copy_cells(target, source, *p, unit, 8); break;
    case 16: copy_cells(target, source, *p, unit, 16); break;
    default: copy_cells(target, source, *p, unit, (size_t)(p->run * unit)); break;
    }
}

static ig_block_axis remove_axis(ig_block *block, int index) {
    if (index < 0) return single;
    ig_block_axis axis = block->axes[index];
    block->rank--;
    for (int i = index; i < block->rank; i++) block->axes[i] = block->axes[i + 1];
    return axis;
}

/* Takes the plane's axes out of the block. If the source is contiguous along an outer axis, as in
 * a transpose, that axis gives the rows, so that both tensors are walked along cache lines. */
static plane remove_plane(ig_block *block) {
    plane p = {.run = 1};
    int last = block->rank - 1;
    if (last >= 0 && block->axes[last].to == 1 && block->axes[last].from == 1)
        p.run = remove_axis(block, last).count;
    p.columns = remove_axis(block, block->rank - 1);
    p.strip = p.columns.count;
    int rows = block->rank - 1;
    for (int i = 0; i < block->rank; i++) {
        if (block->axes[i].from != 1 || llabs(p.columns.from) <= 1) continue;
        rows = i;
        if (llabs(p.columns.from) >= STRIP_COLUMNS) p.strip = STRIP_COLUMNS;
    }
    p.rows = remove_axis(block, rows);
    return p;
}

void ig_copy_block(ig_tensor *to, const ig_tensor *from, const ig_block *block) {
    for (int i = 0; i < block->rank; i++)
        if (!block->axes[i].count) return;
    ig_block outer = *block;
    plane p = remove_plane(&outer);
    int64_t index[IG_COUNT_OF(outer.axes)] = {0};
    for (;;) {
        copy_plane(to, outer.to_start, from, outer.from_start, &p);
        int i = outer.rank - 1;
        for (; i >= 0 && index[i] + 1 == outer.axes[i].count; i--) {
            outer.to_start -= index[i] * outer.axes[i].to;
            outer.from_start -= index[i] * outer.axes[i].from;
            index[i] = 0;
        }
        if (i < 0) return;
        index[i]++;
        outer.to_start += outer.axes[i].to;
        outer.from_start += outer.axes[i].from;
    }
}

void ig_copy_view(ig_tensor *to, const ig_tensor *from, int64_t start, int rank,
                  const int64_t *dims, const int64_t *strides) {
    int64_t to_stride = ig_count(to);
    if (!to_stride) return;
    ig_block block = {.from_start = start};
    for (int i = 0; i < rank; i++) {
        to_stride /= dims[i];
        ig_block_add(&block, dims[i], to_stride, strides[i]);
    }
    ig_copy_block(to, from, &block);
}

/* The plane that takes `part` out of `whole`. */
static plane plane_of_part(const ig_tensor *part, const ig_tensor *whole, int axis) {
    int64_t outer = ig_count_between(whole, 0, axis), run = ig_count(part) / outer;
    return (plane){single, {outer, run, ig_count_from(whole, axis)}, run, outer};
}

void ig_take_part(ig_tensor *part, const ig_tensor *whole, int axis, int64_t start) {
    if (!ig_count(part)) return;
    plane p = plane_of_part(part, whole, axis);
    copy_plane(part, 0, whole, start * ig_count_from(whole, axis + 1), &p);
}

void ig_put_part(ig_tensor *whole, int axis, int64_t start, const ig_tensor *part) {
    if (!ig_count(part)) return;
    plane p = plane_of_part(part, whole, axis);
    p.columns = (ig_block_axis){p.columns.count, p.columns.from, p.columns.to};
    copy_plane(whole, start * ig_count_from(whole, axis + 1), part, 0, &p);
}

ALWAYS_INLINE void gather_cells(char *to, const char *from, const int64_t *offsets, int64_t count,
                                int64_t unit, size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + (size_t)i * size, from + offsets[i] * unit, size);
}

void ig_gather_runs(ig_tensor *to, int64_t to_start, const ig_tensor *from, int64_t from_start,
                    const int64_t *offsets, int64_t count, int64_t run) {
    if (!count || !run) return;
    int64_t unit = element_bytes(to);
    if (!unit) {
        for (int64_t i = 0; i < count; i++)
            ig_copy_elements(to, to_start + i * run, from, from_start + offsets[i], run);
        return;
    }
    char *target = (char *)to->data + to_start * unit;
    const char *source = (const char *)from->data + from_start * unit;
    switch (run * unit) {
    case 1: gather_cells(target, source, offsets, count, unit, 1); break;
    case 2: gather_cells(target, source, offsets, count, unit, 2); break;
    case 4: gather_cells(target, source, offsets, count, unit, 4); break;
    case 8: gather_cells(target, source, offsets, count, unit, 8); break;
    default: gather_cells(target, source, offsets, count, unit, (size_t)(run * unit)); break;
    }
}

void ig_gather_positions(ig_tensor *to, const ig_tensor *from, int64_t size, int64_t inner,
                         const int64_t *positions, int64_t count, ig_arena *scratch) {
    if (!ig_count(to)) return;
    int64_t *offsets = IG_NEW(scratch, int64_t, count);
    for (int64_t i = 0; i < count; i++) offsets[i] = positions[i] * inner;
    int64_t outer = ig_count(to) / (count * inner);
    for (int64_t i = 0; i < outer; i++)
        ig_gather_runs(to, i * count * inner, from, i * size * inner, offsets, count, inner);
}

void ig_fill(ig_tensor *to, const ig_tensor *from, int64_t index) {
    enum { LONGEST_RUN = 2048 }; /* the source of the doubling stays in cache */
    int64_t count = ig_count(to);
    if (count) ig_copy_elements(to, 0, from, index, 1);
    for (int64_t done = 1; done < count;) {
        int64_t run = ig_min(ig_min(done, LONGEST_RUN), count - done);
        ig_copy_elements(to, done, to, 0, run);
        done += run;
    }
}

void ig_permute_into(ig_tensor *to, const ig_tensor *from, const int *order) {
    int64_t own_strides[IG_MAX_RANK], dims[IG_MAX_RANK], strides[IG_MAX_RANK];
    ig_strides(from, own_strides);
    for (int i = 0; i < from->rank; i++) {
        dims[i] = from->dim[order[i]];
        strides[i] = own_strides[order[i]];
    }
    ig_copy_view(to, from, 0, from->rank, dims, strides);
}
