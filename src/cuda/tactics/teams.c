/* Lays lines out as walks, and shares them among threads. */
#include "cuda/tactics/teams.h"

_Static_assert((int)IG_WALK_AXES == (int)IG_MAX_RANK, "a walk may have every axis of a tensor");

enum {
    WARP_THREADS = 32,
    USUAL_THREADS = 256,
    FEWEST_THREADS = 128,
    BUSY_THREADS = 1024, /* enough to hide a multiprocessor's latency */
    COALESCED_LINES = 16 /* of float16, these fill a sector of memory */
};

bool ig_takes_tensor_of(const ig_node *node, ig_dtypes dtypes) {
    const ig_type *type = &node->in[0]->fact.type;
    return type->kind == IG_TENSOR && !type->optional && type->rank != IG_UNKNOWN_RANK &&
           ig_dtype_in(type->dtype, dtypes);
}

ig_source ig_team_source(ig_arena *arena, ig_dtype dtype) {
    const char *real = dtype == IG_FLOAT64 ? "double" : "float";
    const char *integer = dtype == IG_UINT64 ? "uint64_t" : "int64_t";
    bool is_real = ig_is_float(dtype);
    ig_source source = {.arena = arena};
    ig_emit(&source, "using element = %s;\nusing number = %s;\nusing amount = %s;\n",
            ig_cuda_type(dtype), is_real ? real : integer, is_real ? real : "uint64_t");
    ig_define(&source, "IS_REAL", is_real);
    ig_emit_text(&source, ig_cuda_teams_h);
    ig_emit_text(&source, ig_cuda_teams_cuh);
    return source;
}

void ig_emit_sorting(ig_source *source) {
    ig_emit_text(source, ig_cuda_sorting_h);
    ig_emit_text(source, ig_cuda_sorting_cuh);
}

ig_status ig_expect_narrow(int64_t count, const char *what) {
    if (count <= INT32_MAX) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "it has %lld %s, and a GPU takes fewer than 2^31",
                   (long long)count, what);
}

void ig_extend_walk(ig_walk *walk, int64_t size, int64_t stride) {
    if (size == 1) return;
    walk->count *= size;
    int last = walk->rank - 1;
    if (last >= 0 && stride == walk->size[last] * walk->stride[last]) {
        walk->size[last] *= size;
    } else {
        walk->size[walk->rank] = size;
        walk->stride[walk->rank++] = stride;
    }
}

ig_walk ig_walk_of(const ig_tensor *t, uint32_t axes) {
    ig_walk walk = ig_empty_walk();
    int64_t stride = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        if (axes >> axis & 1) ig_extend_walk(&walk, t->dim[axis], stride);
        stride *= axis == t->rank - 1 ? ig_row_stride(t) : t->dim[axis];
    }
    return walk;
}

/* The least that is at least `n`, but no more than `most`. */
static int power_of_two(int64_t n, int most) {
    int power = 1;
    while (power < n && power < most) power *= 2;
    return power;
}

ig_team ig_choose_team(const ig_launch *launch, ig_team_job job) {
    int most = job.is_contiguous ? IG_MOST_TEAM_THREADS
                                 : USUAL_THREADS / power_of_two(job.lines, COALESCED_LINES);
    int64_t to_fill_card = (int64_t)launch->backend->units * BUSY_THREADS / ig_max(job.lines, 1);
    int64_t wanted = ig_max(ig_ceil_div(job.length, job.share), ig_min(to_fill_card, job.length));
    int size = power_of_two(wanted, most);
    return (ig_team){size, job.is_contiguous ? 1 : USUAL_THREADS / size};
}

ig_grid ig_team_grid(ig_team team, int64_t lines) {
    int threads = (int)ig_max((int64_t)team.size * team.spacing, FEWEST_THREADS);
    return (ig_grid){.blocks = {ig_ceil_div(lines, threads / team.size)}, .threads = threads};
}

ig_grid ig_list_grid(int64_t lists, int64_t length) {
    int threads = power_of_two(ig_max(length / 2, WARP_THREADS), IG_MOST_TEAM_THREADS);
    return (ig_grid){.blocks = {lists}, .threads = threads};
}

ig_grid ig_item_grid(int64_t items) {
    return (ig_grid){.blocks = {ig_ceil_div(items, USUAL_THREADS)}, .threads = USUAL_THREADS};
}

bool ig_starts_on_vector(const ig_tensor *t, int width) {
    return !t || (uintptr_t)t->data % ((size_t)width * ig_dtype_alignment(t->dtype)) == 0;
}

bool ig_has_vector_rows(const ig_tensor *t, int width) {
    return ig_starts_on_vector(t, width) && t->dim[t->rank - 1] % width == 0 &&
           ig_row_stride(t) % width == 0;
}
