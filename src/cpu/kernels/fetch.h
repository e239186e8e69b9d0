/* Prefetches the tensors that a task will need next, a few lines at a time, from within its
 * arithmetic. The hardware does not look far enough ahead for a kernel that visits memory in
 * bursts. Addresses are integers, since they may stray from any object. */
#ifndef IG_CPU_KERNELS_FETCH_H
#define IG_CPU_KERNELS_FETCH_H

#include "base/sizes.h"
#include "cpu/vec.h"

enum {
    IG_CACHE_LINE = 64,
    IG_FETCH_REGIONS = 32,
    IG_FETCH_BURST = 24 /* lines; more would wait for each other, and stall the arithmetic */
};

typedef struct ig_fetch_region {
    uintptr_t start, row_bytes, stride;
    int64_t rows;
} ig_fetch_region;

typedef struct ig_fetch {
    uintptr_t at, row_end;
    int64_t lines, quota;
    int current, count;
    ig_fetch_region regions[IG_FETCH_REGIONS];
} ig_fetch;

static inline void ig_clear_fetch(ig_fetch *f) {
    f->at = f->row_end = 0;
    f->lines = f->quota = 0;
    f->current = f->count = 0;
}

/* Adds `rows` rows from row `first` of a matrix, if `data` is not NULL and there is room. */
static inline void ig_add_fetch(ig_fetch *f, const float *data, int64_t stride, int64_t first,
                                int64_t rows, int64_t columns) {
    if (!data || stride == 0 || rows <= 0 || f->count == IG_FETCH_REGIONS) return;
    if (stride == columns) {
        columns *= rows;
        rows = 1;
    }
    uintptr_t start = (uintptr_t)data + (uintptr_t)first * (uintptr_t)stride * sizeof(float);
    f->regions[f->count++] = (ig_fetch_region){start, (uintptr_t)columns * sizeof(float),
                                               (uintptr_t)stride * sizeof(float), rows};
    f->lines += rows * ig_ceil_div(columns, IG_CACHE_LINE / sizeof(float));
}

/* Spreads what has been added over this many calls of ig_fetch_some. */
static inline void ig_pace_fetch(ig_fetch *f, int64_t calls) {
    f->quota = ig_min(IG_FETCH_BURST, ig_ceil_div(f->lines, calls));
}

IG_INLINE void ig_fetch_some(ig_fetch *f) {
    uintptr_t at = f->at, row_end = f->row_end;
    for (int64_t left = f->quota; left > 0; left--, at += IG_CACHE_LINE) {
        if (at >= row_end) {
            if (f->current == f->count) break;
            ig_fetch_region *region = &f->regions[f->current];
            at = region->start;
            row_end = at + region->row_bytes;
            region->start += region->stride;
            f->current += --region->rows == 0;
        }
        __builtin_prefetch((const void *)at, 0, 2);
    }
    f->at = at;
    f->row_end = row_end;
}

IG_INLINE void ig_prefetch_rows(const float *first, int64_t stride, const int rows) {
    IG_EACH (i, rows) __builtin_prefetch(first + i * stride);
}

#endif
