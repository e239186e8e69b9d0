/* Turns the exact sums of an 8-bit layer into its output. */
#include "cpu/kernels/int8/layer.h"

/* ---- Preparing ---- */

static bool is_all_float(const ig_launch *launch) {
    for (int i = IG_FIRST_EXTRA; i < launch->in_count; i++)
        if (launch->in[i]->dtype != IG_FLOAT32) return false;
    return launch->out[0]->dtype == IG_FLOAT32;
}

static void adopt_steps(ig_qlayer *q, const ig_requantization *steps, ig_arena *arena) {
    q->scale = steps->first.scale;
    q->rounding = (ig_rounding){steps->first.zero_point, steps->lowest, steps->highest,
                                steps->has_table ? ig_new_table(arena, steps->table) : NULL};
    q->addend = steps->addend;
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
    if (q.coding.dynamic == IG_STATIC && ig_get_requantization(launch->node, &steps)) {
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

/* Vector `index` of those that start at `column`; zeros past `end` or without `floats`. */
IG_INLINE ig_vec load_columns(const float *floats, int64_t column, int index, int64_t end) {
    column += (int64_t)index * IG_LANES;
    return floats && column < end ? ig_load_upto(floats + column, end - column) : ig_zero();
}

static const float *bias_of(const ig_launch *launch) {
    return launch->in[2] ? launch->in[2]->data : NULL;
}

static ig_code_block codes_at(const ig_tensor *tensor, int64_t row, int64_t column) {
    int64_t stride = ig_row_stride(tensor);
    return (ig_code_block){(uint8_t *)tensor->data + row * stride + column, stride};
}

/* ---- To codes ---- */

/* `count` columns from `at` on, at most a vector of codes, whose factors stay in registers. */
IG_INLINE void requantize_columns(const ig_qrun *run, const ig_sum_block *s, int64_t at,
                                  const int64_t count) {
    const ig_qlayer *q = run->layer;
    const ig_launch *launch = run->job.launch;
    const int64_t column = s->column + at, stride = s->stride;
    const bool holds_floats = s->holds_floats;
    const ig_rounding rounding = q->rounding;
    const float weight = q->addend.coding.scale / q->scale;
    ig_vec factors[IG_QUAD], offsets[IG_QUAD];
    IG_EACH (j, IG_QUAD) {
        factors[j] = load_columns(q->coding.w_scales, column, j, column + count) *
                     (run->codings->scale / q->scale);
        offsets[j] = load_columns(bias_of(launch), column, j, column + count) * (1 / q->scale) -
                     weight * (float)q->addend.coding.zero_point;
    }
    const ig_code_block out = codes_at(launch->out[0], s->row, column);
    const ig_code_block addend = q->addend.input
                                     ? codes_at(launch->in[q->addend.input], s->row, column)
                                     : (ig_code_block){0};
    const uint32_t *sums = (const uint32_t *)s->data + at;
    for (int64_t r = 0, rows = s->rows; r < rows; r++) {
        ig_vec steps[IG_QUAD];
        IG_EACH (j, IG_QUAD)
            steps[j] = ig_fma(load_sums(sums + r * stride + j * IG_LANES, holds_floats), factors[j],
                              offsets[j]);
        if (addend.data) {
            IG_EACH (j, IG_QUAD)
                steps[j] = ig_fma(ig_load_codes(addend.data + r * addend.stride, j, count),
                                  ig_splat(weight), steps[j]);
        }
        ig_store_bytes_upto(out.data + r * out.stride, ig_round_to_codes(steps, rounding), count);
    }
}

static void requantize(const ig_qrun *run, const ig_sum_block *s) {
    int64_t at = 0;
    for (; at + IG_BYTE_LANES <= s->columns; at += IG_BYTE_LANES)
        requantize_columns(run, s, at, IG_BYTE_LANES);
    if (at < s->columns) requantize_columns(run, s, at, s->columns - at);
    const ig_qlayer *q = run->layer;
    if (!q->late_addend) return;
    const ig_launch *launch = run->job.launch;
    ig_code_block out = codes_at(launch->out[0], s->row, s->column);
    ig_add_codes(&q->late_sum, out, codes_at(launch->in[q->late_addend], s->row, s->column), out,
                 s->rows, s->columns);
}

/* ---- Through floats ---- */

/* The layer's result, before its epilogue. The tile may be the sums themselves. */
static void scale_sums(const ig_qrun *run, const ig_sum_block *block, ig_tile tile) {
    const ig_sum_block s = *block;
    const float *w_scales = run->layer->coding.w_scales, *bias = bias_of(run->job.launch);
    const bool by_rows = run->layer->coding.dynamic == IG_DYNAMIC_ROWS;
    for (int64_t r = 0; r < s.rows; r++) {
        float x_scale = run->codings[by_rows ? s.row + r : 0].scale;
        const uint32_t *sums = (const uint32_t *)s.data + r * s.stride;
        for (int64_t at = 0; at < s.columns; at += IG_LANES) {
            int64_t remaining = s.columns - at;
            ig_vec factor = ig_load_upto(w_scales + s.column + at, remaining) * x_scale;
            ig_vec offset = bias ? ig_load_upto(bias + s.column + at, remaining) : ig_zero();
            ig_store_upto(tile.data + r * tile.stride + at,
                          ig_fma(load_sums(sums + at, s.holds_floats), factor, offset), remaining);
        }
    }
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
