/* Turns the exact sums of an 8-bit layer into its output. */
#include "cpu/kernels/int8/layer.h"

/* ---- Preparing ---- */

static bool is_all_float(const ig_launch *launch) {
    for (int i = IG_FIRST_EXTRA; i < launch->in_count; i++)
        if (launch->in[i]->dtype != IG_FLOAT32) return false;
    return launch->out[0]->dtype == IG_FLOAT32;
}

static const float *bias_of(const ig_launch *launch) {
    return launch->in[2] ? launch->in[2]->data : NULL;
}

/* An addend's zero point is folded into an offset, which is accurate only for a modest factor. */
static bool is_modest(ig_coding addend, ig_coding result) {
    return addend.scale <= IG_CODES * result.scale;
}

/* Folds the scales together. False if a result might then be too large for an int32. */
static bool fold_scales(ig_qlayer *q, const ig_launch *launch, const ig_requantization *steps,
                        ig_arena *arena) {
    const ig_coding addend = steps->addend.coding;
    if (!is_modest(addend, steps->first)) return false;
    if (steps->late_addend.input && !(is_modest(steps->middle, steps->last) &&
                                      is_modest(steps->late_addend.coding, steps->last)))
        return false;
    const int64_t columns = launch->out[0]->dim[launch->out[0]->rank - 1];
    const int64_t depth = ig_count(launch->in[1]) / columns;
    const float largest_sum = (float)depth * UINT8_MAX * UINT8_MAX, *bias = bias_of(launch);
    float *factors = IG_NEW(arena, float, columns + IG_BYTE_LANES);
    float *offsets = IG_NEW(arena, float, columns + IG_BYTE_LANES);
    q->addend_factor = addend.scale / steps->first.scale;
    bool small = true;
    for (int64_t c = 0; c < columns; c++) {
        factors[c] = q->coding.x.scale * q->coding.w_scales[c] / steps->first.scale;
        offsets[c] =
            (bias ? bias[c] / steps->first.scale : 0) - q->addend_factor * (float)addend.zero_point;
        small &= largest_sum * fabsf(factors[c]) + fabsf(offsets[c]) < 0x1p30F;
    }
    q->factors = factors;
    q->offsets = offsets;
    return small;
}

static void adopt_steps(ig_qlayer *q, const ig_requantization *steps, ig_arena *arena) {
    q->rounding = (ig_rounding){steps->first.zero_point, steps->lowest, steps->highest,
                                steps->has_table ? ig_new_table(arena, steps->table) : NULL};
    q->addend = steps->addend.input;
    q->late_addend = steps->late_addend.input;
    if (!q->late_addend) return;
    ig_rounding last = {steps->last.zero_point, steps->last_lowest, steps->last_highest,
                        steps->has_last_table ? ig_new_table(arena, steps->last_table) : NULL};
    q->late_sum =
        ig_plan_code_sum(steps->middle, steps->late_addend.coding, steps->last.scale, last);
}

ig_qlayer ig_prepare_qlayer(ig_launch *launch, ig_arena *arena) {
    ig_qlayer q = {.coding = ig_get_layer_coding(launch->node)};
    bool by_rows = q.coding.dynamic == IG_DYNAMIC_ROWS;
    if (q.coding.dynamic != IG_STATIC) {
        const ig_tensor *x = launch->in[0];
        int64_t codings = by_rows ? ig_count_between(x, 0, x->rank - 1) : 1;
        q.codes_at = ig_reserve_scratch(launch, ig_count(x));
        q.codings_at = ig_reserve_scratch(launch, codings * (int64_t)sizeof(ig_coding));
    }
    ig_requantization steps;
    if (q.coding.dynamic == IG_STATIC && ig_get_requantization(launch->node, &steps) &&
        fold_scales(&q, launch, &steps, arena)) {
        q.form = IG_REQUANTIZE;
        adopt_steps(&q, &steps, arena);
        return q;
    }
    q.form = is_all_float(launch) ? IG_FLOAT_STEPS : IG_INTERPRET;
    q.epilogue = ig_prepare_epilogue(launch, arena);
    if (q.form == IG_INTERPRET) {
        ig_program *program = IG_NEW(arena, ig_program, 1);
        ig_get_program(launch->node, program);
        q.program = program;
    }
    return q;
}

/* ---- Scaling ---- */

IG_INLINE ig_vec load_sums(const uint32_t *sums, bool holds_floats) {
    ig_sums bits = ig_load_sums(sums);
    return holds_floats ? (ig_vec)bits : ig_to_float((ig_ivec)bits);
}

static ig_code_block codes_at(const ig_tensor *tensor, int64_t row, int64_t column) {
    int64_t stride = ig_row_stride(tensor);
    return (ig_code_block){(uint8_t *)tensor->data + row * stride + column, stride};
}

/* ---- To codes ---- */

/* What the loop is compiled for. */
typedef struct variant {
    bool holds_floats, has_addend, may_have_table;
} variant;

/* `count` columns from `at` on, at most a vector of codes, whose factors stay in registers. */
IG_INLINE void requantize_columns(const variant v, const ig_qrun *run, const ig_sum_block *s,
                                  int64_t at, const int64_t count) {
    const ig_qlayer *q = run->layer;
    const ig_launch *launch = run->job.launch;
    const int64_t column = s->column + at, stride = s->stride;
    ig_rounding rounding = q->rounding;
    if (!v.may_have_table) rounding.table = NULL;
    ig_vec factors[IG_QUAD], offsets[IG_QUAD], addend_factor = ig_splat(q->addend_factor);
    IG_EACH (j, IG_QUAD) {
        factors[j] = ig_load(q->factors + column + j * IG_LANES);
        offsets[j] = ig_load(q->offsets + column + j * IG_LANES);
    }
    const ig_code_block out = codes_at(launch->out[0], s->row, column);
    const ig_code_block addend =
        v.has_addend ? codes_at(launch->in[q->addend], s->row, column) : out;
    const uint32_t *sums = (const uint32_t *)s->data + at;
    for (int64_t r = 0, rows = s->rows; r < rows; r++) {
        ig_vec steps[IG_QUAD];
        IG_EACH (j, IG_QUAD) {
            ig_vec sum = load_sums(sums + r * stride + j * IG_LANES, v.holds_floats);
            steps[j] = ig_fma(sum, factors[j], offsets[j]);
            if (v.has_addend)
                steps[j] = ig_fma(ig_load_codes(addend.data + r * addend.stride, j, count),
                                  addend_factor, steps[j]);
        }
        ig_store_bytes_upto(out.data + r * out.stride, ig_round_to_codes(steps, rounding), count);
    }
}

IG_INLINE void requantize_block(const variant v, const ig_qrun *run, const ig_sum_block *s) {
    int64_t at = 0;
    for (; at + IG_BYTE_LANES <= s->columns; at += IG_BYTE_LANES)
        requantize_columns(v, run, s, at, IG_BYTE_LANES);
    if (s->columns - at == IG_SHORT_LANES)
        requantize_columns(v, run, s, at, IG_SHORT_LANES);
    else if (at < s->columns)
        requantize_columns(v, run, s, at, s->columns - at);
}

static void requantize(const ig_qrun *run, const ig_sum_block *s) {
    const ig_qlayer *q = run->layer;
    if (q->addend)
        requantize_block((variant){s->holds_floats, true, true}, run, s);
    else if (q->rounding.table)
        requantize_block((variant){s->holds_floats, false, true}, run, s);
    else if (s->holds_floats)
        requantize_block((variant){.holds_floats = true}, run, s);
    else
        requantize_block((variant){0}, run, s);
    if (!q->late_addend) return;
    const ig_launch *launch = run->job.launch;
    ig_code_block out = codes_at(launch->out[0], s->row, s->column);
    ig_add_codes(&q->late_sum, out, codes_at(launch->in[q->late_addend], s->row, s->column), out,
                 s->rows, s->columns);
}

/* ---- Through floats ---- */

/* `count` columns from `at` on, at most a vector. */
IG_INLINE void scale_columns(const ig_qrun *run, const ig_sum_block s, ig_tile tile, int64_t at,
                             const int64_t count) {
    const float *bias = bias_of(run->job.launch);
    const ig_vec w_scales = ig_load_upto(run->layer->coding.w_scales + s.column + at, count);
    const ig_vec offset = bias ? ig_load_upto(bias + s.column + at, count) : ig_zero();
    const int64_t coding_step = run->layer->coding.dynamic == IG_DYNAMIC_ROWS;
    const ig_coding *codings = run->codings + s.row * coding_step;
    for (int64_t r = 0; r < s.rows; r++) {
        ig_vec sum = load_sums((const uint32_t *)s.data + r * s.stride + at, s.holds_floats);
        ig_store_upto(tile.data + r * tile.stride + at,
                      ig_fma(sum, w_scales * codings[r * coding_step].scale, offset), count);
    }
}

/* The layer's result, before its epilogue. The tile may be the sums themselves. */
static void scale_sums(const ig_qrun *run, const ig_sum_block *s, ig_tile tile) {
    int64_t at = 0;
    for (; at + IG_LANES <= s->columns; at += IG_LANES) scale_columns(run, *s, tile, at, IG_LANES);
    if (at < s->columns) scale_columns(run, *s, tile, at, s->columns - at);
}

static ig_operand operand_at(const ig_tensor *tensor, int64_t row_stride, ig_tile tile) {
    int64_t size = tensor->dtype == IG_FLOAT32 ? (int64_t)sizeof(float) : 1;
    char *data = (char *)tensor->data + (tile.row * row_stride + tile.column) * size;
    return (ig_operand){data, row_stride, 1, tensor->dtype};
}

static void interpret(const ig_qrun *run, ig_tile tile) {
    ig_operand operands[IG_MAX_OPERANDS] = {{tile.data, tile.stride, 1, IG_FLOAT32}};
    for (int k = 1; k < IG_MAX_OPERANDS; k++) {
        const ig_extra *extra = &run->layer->epilogue.extras[k];
        if (extra->tensor) operands[k] = operand_at(extra->tensor, extra->row_stride, tile);
    }
    const ig_tensor *out = run->job.launch->out[0];
    ig_operand result = operand_at(out, ig_row_stride(out), tile);
    ig_evaluate(run->layer->program, operands, &result, tile.rows, tile.columns);
}

void ig_finish_sums(const ig_qrun *run, const ig_sum_block *sums) {
    if (run->layer->form == IG_REQUANTIZE) {
        requantize(run, sums);
        return;
    }
    ig_tile tile = {sums->data, sums->stride, sums->row, sums->column, sums->rows, sums->columns};
    if (run->layer->form == IG_INTERPRET) {
        scale_sums(run, sums, tile);
        interpret(run, tile);
        return;
    }
    const ig_tensor *out = run->job.launch->out[0];
    tile.stride = ig_row_stride(out);
    tile.data = (float *)out->data + tile.row * tile.stride + tile.column;
    scale_sums(run, sums, tile);
    ig_apply_epilogue(&run->layer->epilogue, tile);
}
