/* Softmax and LogSoftmax along any axis, and LayerNormalization and RMSNormalization. */
#include "cuda/tactics/teams.h"

#include "cuda/kernels/normalize.h"

/* The fields of a tactic's variant. */
enum { KIND, SPANS_AXES };
enum { X, SCALE, BIAS };
enum { Y, MEAN, INVERSE_DEVIATION };

static int axis_of(const ig_node *node) {
    return ig_axis(ig_attr_int(node, "axis"), node->in[X]->fact.type.rank);
}

static bool fits_softmax(const ig_tactic *tactic, const ig_node *node) {
    ig_dtypes dtypes = IG_SINGLE_FLOATS;
    if (tactic->variant[KIND] == IG_SOFTMAX) dtypes &= ~IG_ONLY(IG_FLOAT16);
    if (tactic->variant[KIND] == IG_HALF_SOFTMAX) dtypes = IG_ONLY(IG_FLOAT16);
    return ig_takes_tensor_of(node, dtypes);
}

/* Whether a scale or a bias, which broadcasts to X, has the shape of one line. */
static bool is_like_line(const ig_node *node, int input) {
    if (!ig_input(node, input)) return true;
    const ig_type *x = &node->in[X]->fact.type, *type = &node->in[input]->fact.type;
    if (type->rank == IG_UNKNOWN_RANK || !ig_dtype_in(type->dtype, IG_SINGLE_FLOATS)) return false;
    for (int axis = 0; axis < x->rank; axis++) {
        int own = axis - (x->rank - type->rank);
        ig_dim dim = own < 0 ? ig_dim_of(1) : type->dim[own];
        /* A size above 1 broadcasts only to itself. */
        bool is_whole = ig_dim_same(dim, x->dim[axis]) || ig_dim_at_least(dim, 2);
        if (axis < axis_of(node) ? !ig_dim_is(dim, 1) : !is_whole) return false;
    }
    return true;
}

static bool fits_norm(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_takes_tensor_of(node, IG_SINGLE_FLOATS)) return false;
    for (int i = MEAN; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->fact.type.dtype != IG_FLOAT32) return false;
    bool spans_axes = axis_of(node) < node->in[X]->fact.type.rank - 1;
    return spans_axes == tactic->variant[SPANS_AXES] && is_like_line(node, SCALE) &&
           is_like_line(node, BIAS);
}

static const char *line_source(const ig_tactic *tactic, const ig_node *node,
                               const ig_backend *backend, ig_arena *arena) {
    (void)backend;
    ig_source source = ig_team_source(arena, ig_input_dtype(node, X));
    ig_emit(&source, "using result = %s;\n", ig_cuda_type(node->out[Y]->fact.type.dtype));
    ig_define(&source, "KIND", tactic->variant[KIND]);
    ig_emit_text(&source, ig_cuda_normalize_h);
    ig_emit_text(&source, ig_cuda_normalize);
    return ig_source_text(&source);
}

static void prepare_lines(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[X], *y = launch->out[Y];
    uint32_t axes = (launch->tactic->variant[SPANS_AXES] ? UINT32_MAX : 1) << axis_of(launch->node);
    ig_walk along = ig_walk_of(x, axes);
    ig_normalize_arguments *a = launch->state = IG_NEW(arena, ig_normalize_arguments, 1);
    *a = (ig_normalize_arguments){.x_lines = ig_walk_of(x, ~axes),
                                  .y_lines = ig_walk_of(y, ~axes),
                                  .length = along.count,
                                  .x_step = along.stride[0],
                                  .y_step = ig_walk_of(y, axes).stride[0],
                                  .epsilon = ig_attr_float(launch->node, "epsilon")};
}

static bool has_vector_lines(const ig_tensor *t, const ig_walk *lines, int64_t step) {
    for (int axis = 0; axis < lines->rank; axis++)
        if (lines->stride[axis] % IG_LINE_WIDTH) return false;
    return step == 1 && ig_starts_on_vector(t, IG_LINE_WIDTH);
}

static ig_status run_lines(const ig_launch *launch) {
    const ig_tensor *scale = launch->in_count > SCALE ? launch->in[SCALE] : NULL;
    const ig_tensor *bias = launch->in_count > BIAS ? launch->in[BIAS] : NULL;
    ig_normalize_arguments a = *(const ig_normalize_arguments *)launch->state;
    a.x = launch->in[X]->data;
    a.y = launch->out[Y]->data;
    a.scale = ig_data_of(scale);
    a.bias = ig_data_of(bias);
    if (launch->tactic->variant[KIND] == IG_LAYER_NORM) {
        a.mean = ig_data_of(launch->out[MEAN]);
        a.inverse_deviation = ig_data_of(launch->out[INVERSE_DEVIATION]);
    }
    bool vectors =
        a.length % IG_LINE_WIDTH == 0 && has_vector_lines(launch->in[X], &a.x_lines, a.x_step) &&
        has_vector_lines(launch->out[Y], &a.y_lines, a.y_step) &&
        ig_starts_on_vector(scale, IG_LINE_WIDTH) && ig_starts_on_vector(bias, IG_LINE_WIDTH);
    ig_team_job job = {.lines = a.x_lines.count,
                       .length = vectors ? a.length / IG_LINE_WIDTH : a.length,
                       .is_contiguous = a.x_step == 1,
                       .share = IG_HELD_PER_THREAD};
    a.team = ig_choose_team(launch, job);
    return ig_cuda_launch(launch, vectors ? IG_LINES_IN_VECTORS : IG_LINES_IN_ELEMENTS,
                          ig_team_grid(a.team, job.lines), &a, sizeof a);
}

#define LINES(name_, op_, fits_)                                                                   \
    .name = (name_), .op = (op_), .fits = (fits_), .source = line_source,                          \
    .prepare = prepare_lines, .run = run_lines
#define ALONG_ONE_AXIS(kind) .variant = {kind}, .strided_inputs = IG_INPUT(X), .strided_outputs = 1

const ig_tactic ig_cuda_normalize_tactics[] = {
    {LINES("softmax", "Softmax", fits_softmax), ALONG_ONE_AXIS(IG_SOFTMAX)},
    /* A term and the sum may each round to the other side of a tie than the reference's. */
    {LINES("softmax_half", "Softmax", fits_softmax), ALONG_ONE_AXIS(IG_HALF_SOFTMAX),
     .tolerance = 0x1p-9F},
    {LINES("log_softmax", "LogSoftmax", fits_softmax), ALONG_ONE_AXIS(IG_LOG_SOFTMAX)},
    {LINES("layer_norm", "LayerNormalization", fits_norm), ALONG_ONE_AXIS(IG_LAYER_NORM)},
    {LINES("layer_norm_axes", "LayerNormalization", fits_norm), .variant = {IG_LAYER_NORM, true}},
    {LINES("rms_norm", "RMSNormalization", fits_norm), ALONG_ONE_AXIS(IG_RMS_NORM)},
    {LINES("rms_norm_axes", "RMSNormalization", fits_norm), .variant = {IG_RMS_NORM, true}},
    {0},
};
