/* ScatterElements and ScatterND, with every reduction but the mean. */
#include "cuda/tactics/teams.h"

#include "cuda/kernels/scatter.h"
#include "cuda/kernels/sorting.h"

enum { DATA, INDICES, UPDATES };
enum { ADDRESS_BYTES = IG_RANKED_WORDS * sizeof(uint64_t), UNKNOWN_REDUCTION = -1 };

typedef struct scattering {
    ig_scatter_arguments arguments;
    int64_t count;
    bool replaces;
} scattering;

static int reduction_of(const ig_node *node) {
    static const char *const names[] = {[IG_SCATTER_NONE] = "none",
                                        [IG_SCATTER_ADD] = "add",
                                        [IG_SCATTER_MUL] = "mul",
                                        [IG_SCATTER_MAX] = "max",
                                        [IG_SCATTER_MIN] = "min"};
    for (size_t i = 0; i < IG_COUNT_OF(names); i++)
        if (ig_attr_is(node, "reduction", names[i])) return (int)i;
    return UNKNOWN_REDUCTION;
}

static bool fits_scatter(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    int reduction = reduction_of(node);
    ig_dtypes dtypes = IG_NUMBERS | (reduction == IG_SCATTER_NONE ? IG_ONLY(IG_BOOL) : 0);
    return reduction != UNKNOWN_REDUCTION && ig_takes_tensor_of(node, dtypes) &&
           ig_is_integer(ig_input_dtype(node, INDICES));
}

static const char *scatter_source(const ig_tactic *tactic, const ig_node *node,
                                  const ig_backend *backend, ig_arena *arena) {
    (void)tactic;
    (void)backend;
    ig_source source = ig_team_source(arena, ig_input_dtype(node, DATA));
    ig_emit(&source, "using index_type = %s;\n", ig_cuda_type(ig_input_dtype(node, INDICES)));
    ig_define(&source, "REDUCTION", reduction_of(node));
    ig_define(&source, "REPLACES", reduction_of(node) == IG_SCATTER_NONE);
    ig_emit_sorting(&source);
    ig_emit_text(&source, ig_cuda_scatter_h);
    ig_emit_text(&source, ig_cuda_scatter);
    return ig_source_text(&source);
}

static void plan_scatter(ig_launch *launch, ig_arena *arena, const ig_scatter_arguments *a) {
    scattering *s = launch->state = IG_NEW(arena, scattering, 1);
    *s = (scattering){*a, a->places.count, reduction_of(launch->node) == IG_SCATTER_NONE};
    s->arguments.count = (uint32_t)s->count;
    int64_t owners = s->replaces ? ig_count(launch->in[DATA]) / a->run : 0;
    launch->scratch_bytes = (size_t)s->count * ADDRESS_BYTES + (size_t)owners * sizeof(uint32_t);
}

static void prepare_elements(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *data = launch->in[DATA];
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), data->rank);
    int64_t strides[IG_MAX_RANK];
    ig_strides(data, strides);
    ig_scatter_arguments a = {
        .places = ig_empty_walk(),
        .coordinates = {.rank = 1, .size = {data->dim[axis]}, .stride = {strides[axis]}},
        .run = 1};
    for (int i = data->rank - 1; i >= 0; i--)
        ig_extend_walk(&a.places, launch->in[INDICES]->dim[i], i == axis ? 0 : strides[i]);
    plan_scatter(launch, arena, &a);
}

static void prepare_tuples(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *data = launch->in[DATA], *indices = launch->in[INDICES];
    int length = (int)indices->dim[indices->rank - 1];
    ig_scatter_arguments a = {.places = ig_empty_walk(),
                              .coordinates = {.rank = length},
                              .run = ig_count_from(data, length)};
    ig_extend_walk(&a.places, ig_count_between(indices, 0, indices->rank - 1), 0);
    for (int i = 0; i < length; i++) {
        a.coordinates.size[i] = data->dim[i];
        a.coordinates.stride[i] = ig_count_between(data, i + 1, length);
    }
    plan_scatter(launch, arena, &a);
}

static ig_status launch_kernel(const ig_launch *launch, int kernel, int64_t items, int per_block,
                               const ig_scatter_arguments *a) {
    ig_grid grid = {.blocks = {ig_ceil_div(items, per_block)}, .threads = IG_SCATTER_THREADS};
    return ig_cuda_launch(launch, kernel, grid, a, sizeof *a);
}

/* Sorts each tile, and then merges ever longer runs. */
static ig_status sort_by_slot(const ig_launch *launch, ig_scatter_arguments a) {
    IG_TRY(launch_kernel(launch, IG_ORDER_UPDATES, a.count, IG_SORT_TILE, &a));
    for (a.sorted_run = IG_SORT_TILE; a.sorted_run < a.count; a.sorted_run *= 2) {
        for (a.distance = a.sorted_run; a.distance >= IG_SORT_TILE / 2; a.distance /= 2) {
            /* A step across tiles has its comparisons spread over whole pairs of runs. */
            int64_t items =
                a.distance < IG_SORT_TILE ? a.count : ig_round_up(a.count, 2 * (int64_t)a.distance);
            IG_TRY(launch_kernel(launch, IG_ORDER_UPDATES, items, IG_SORT_TILE, &a));
        }
    }
    return IG_OK;
}

static ig_status run_scatter(const ig_launch *launch) {
    const scattering *s = launch->state;
    const ig_tensor *data = launch->in[DATA];
    IG_TRY(ig_expect_narrow(s->count, "updates"));
    ig_scatter_arguments a = s->arguments;
    a.y = launch->out[0]->data;
    size_t bytes = (size_t)(ig_count(data) * ig_dtype_bits(data->dtype) / 8);
    IG_TRY(launch->backend->calls->copy(launch->stream, IG_WITHIN_DEVICE, a.y, data->data, bytes));
    if (!a.count) return IG_OK;
    a.indices = launch->in[INDICES]->data;
    a.updates = launch->in[UPDATES]->data;
    a.addresses = launch->scratch;
    a.owners = (uint32_t *)launch->scratch + s->count * ADDRESS_BYTES / sizeof(uint32_t);
    a.fault = ig_cuda_fault(launch);
    IG_TRY(launch_kernel(launch, IG_ADDRESS_UPDATES, a.count, IG_SCATTER_THREADS, &a));
    IG_TRY(s->replaces ? launch_kernel(launch, IG_ORDER_UPDATES, a.count, IG_SCATTER_THREADS, &a)
                       : sort_by_slot(launch, a));
    return launch_kernel(launch, IG_APPLY_UPDATES, a.count * a.run, IG_SCATTER_THREADS, &a);
}

#define SCATTER(name_, op_, prepare_)                                                              \
    .name = (name_), .op = (op_), .fits = fits_scatter, .source = scatter_source,                  \
    .prepare = (prepare_), .run = run_scatter

const ig_tactic ig_cuda_scatter_tactics[] = {
    {SCATTER("scatter_elements", "ScatterElements", prepare_elements)},
    {SCATTER("scatter_nd", "ScatterND", prepare_tuples)},
    {0},
};
