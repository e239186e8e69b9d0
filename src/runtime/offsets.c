/* Giving offsets to values, so that those whose lifetimes overlap share no address. */
#include "runtime/offsets.h"

#include <stdlib.h>

/* Less than this stays in cache, where reusing the latest memory matters more than using little. */
#define LARGE_FRAME_BYTES ((size_t)8 << 20)
/* Placing by size compares each pair of values, which must cost less than touching the memory. */
enum { BYTES_PER_PAIR = 64 };
/* Each value is compared with those that are live, of which there may be no more than this. */
enum { MOST_LIVE = 512 };

typedef struct extent {
    size_t offset, size;
    int born, dies;
    ig_branch_lifetime in_branch;
    size_t root; /* its index */
} extent;

static size_t end_of(const extent *e) {
    return e->offset + e->size;
}

static bool coexist(const extent *a, const extent *b) {
    if (a->born >= b->dies || b->born >= a->dies) return false;
    const ig_branch_lifetime *x = &a->in_branch, *y = &b->in_branch;
    return !x->branch || x->branch != y->branch || (x->born < y->dies && y->born < x->dies);
}

/* Puts `e` in the lowest gap among `placed`, which are sorted by offset, and adds it to them. */
static void place(extent *e, extent **placed, size_t count) {
    e->offset = 0;
    for (size_t i = 0; i < count && placed[i]->offset < end_of(e); i++)
        if (coexist(placed[i], e) && end_of(placed[i]) > e->offset) e->offset = end_of(placed[i]);
    if (end_of(e) > SIZE_MAX / 4) ig_out_of_memory(end_of(e));
    for (; count && placed[count - 1]->offset > e->offset; count--)
        placed[count] = placed[count - 1];
    placed[count] = e;
}

static size_t span_of(const extent *extents, size_t count) {
    size_t span = 0;
    for (size_t i = 0; i < count; i++)
        if (end_of(&extents[i]) > span) span = end_of(&extents[i]);
    return span;
}

/* Halves the list: a pair of neighbours becomes one extent, which lasts as long as either. */
static size_t merge_neighbours(ig_arena *scratch, extent **live, size_t count) {
    extent *merged = IG_NEW(scratch, extent, count / 2);
    for (size_t i = 0; i < count / 2; i++) {
        const extent *a = live[2 * i], *b = live[2 * i + 1];
        size_t end = end_of(a) > end_of(b) ? end_of(a) : end_of(b);
        merged[i] = (extent){a->offset, end - a->offset, .dies = (int)ig_max(a->dies, b->dies)};
        live[i] = &merged[i];
    }
    return count / 2;
}

/* The lowest gap tends to be memory that is still in cache. */
static void place_by_birth(ig_arena *scratch, extent *extents, size_t count, extent **live) {
    size_t live_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t kept = 0;
        for (size_t k = 0; k < live_count; k++)
            if (live[k]->dies > extents[i].born) live[kept++] = live[k];
        if (kept == MOST_LIVE) kept = merge_neighbours(scratch, live, kept);
        place(&extents[i], live, kept);
        live_count = kept + 1;
    }
}

static int larger_first(const void *left, const void *right) {
    const extent *a = left, *b = right;
    if (a->size != b->size) return a->size > b->size ? -1 : 1;
    return (a->root > b->root) - (a->root < b->root);
}

/* Small values then fill the gaps between large ones, rather than make them. */
static void place_by_size(extent *extents, size_t count, extent **placed) {
    qsort(extents, count, sizeof *extents, larger_first);
    for (size_t i = 0; i < count; i++) place(&extents[i], placed, i);
}

size_t ig_assign_offsets(ig_arena *scratch, ig_slot *const *roots, size_t count, int alignment) {
    extent *extents = IG_NEW(scratch, extent, count), **placed = IG_NEW(scratch, extent *, count);
    for (size_t i = 0; i < count; i++) {
        int64_t size = ig_round_up((int64_t)ig_tensor_bytes(&roots[i]->tensor), alignment);
        extents[i] = (extent){.size = (size_t)size,
                              .born = roots[i]->born,
                              .dies = roots[i]->dies,
                              .in_branch = roots[i]->in_branch,
                              .root = i};
    }
    place_by_birth(scratch, extents, count, placed);
    size_t span = span_of(extents, count);
    if (span > LARGE_FRAME_BYTES && count * count < span / BYTES_PER_PAIR) {
        extent *sorted = ig_duplicate(scratch, extents, count * sizeof *extents);
        place_by_size(sorted, count, placed);
        if (span_of(sorted, count) < span) extents = sorted;
    }
    for (size_t i = 0; i < count; i++) roots[extents[i].root]->offset = extents[i].offset;
    return span_of(extents, count);
}
