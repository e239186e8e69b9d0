/* The vectorised interpreter of expression programs. It runs each instruction over a chunk of
 * elements, so that dispatch is rare and the intermediate values stay in the L1 cache. */
#include "cpu/kernels/evaluate.h"

#include "cpu/bytes.h"

enum {
    CHUNK = 256,
    BYTE_RUN = 32 /* a fixed length of loop, which compilers turn into vector conversions */
};

/* ---- Instructions ---- */

IG_INLINE ig_vec truth(ig_ivec mask) {
    return (ig_vec)(mask & (ig_ivec)ig_splat(1));
}

IG_INLINE ig_vec sine(ig_vec a, const bool cosine) {
    ig_vec result = ig_vsine(a, cosine ? 0.5F : 0);
    ig_ivec large = ig_vabs(a) >= IG_SINE_LIMIT;
    if (!ig_any(large)) return result;
    for (int i = 0; i < IG_LANES; i++)
        if (large[i]) result[i] = cosine ? cosf(a[i]) : sinf(a[i]);
    return result;
}

IG_INLINE ig_vec power(ig_vec a, ig_vec b) {
    ig_vec result = a * a * ig_select(b == 3, a, ig_splat(1));
    ig_ivec general = (b != 2) & (b != 3);
    if (!ig_any(general)) return result;
    for (int i = 0; i < IG_LANES; i++)
        if (general[i]) result[i] = powf(a[i], b[i]);
    return result;
}

IG_INLINE ig_vec compute(const ig_opcode op, ig_vec a, ig_vec b, ig_vec c, float alpha,
                         float beta) {
    switch (op) {
    case IG_P_NEG: return -a;
    case IG_P_ABS: return ig_vabs(a);
    case IG_P_SQRT: return ig_vsqrt(a);
    case IG_P_RECIPROCAL: return 1 / a;
    case IG_P_EXP: return ig_vexp(a);
    case IG_P_LOG: return ig_vlog(a);
    case IG_P_ERF: return ig_verf(a);
    case IG_P_SIN: return sine(a, false);
    case IG_P_COS: return sine(a, true);
    case IG_P_FLOOR: return ig_vfloor(a);
    case IG_P_CEIL: return ig_vceil(a);
    case IG_P_ROUND: return ig_vround(a);
    case IG_P_NOT: return truth(a == 0);
    case IG_P_SOFTPLUS: return ig_vsoftplus(a);
    case IG_P_ELU: return ig_select(a < 0, ig_vexpm1_negative(a) * alpha, a);
    case IG_P_QUANTIZE:
        return ig_vmin(ig_vmax(ig_vround(a / alpha) + beta, ig_zero()), ig_splat(UINT8_MAX));
    case IG_P_DEQUANTIZE: return (a - beta) * alpha;
    case IG_P_ADD: return a + b;
    case IG_P_SUB: return a - b;
    case IG_P_MUL: return a * b;
    case IG_P_DIV: return a / b;
    case IG_P_POW: return power(a, b);
    case IG_P_MIN: return ig_vmin_or_nan(a, b);
    case IG_P_MAX: return ig_vmax_or_nan(a, b);
    case IG_P_PRELU: return ig_select(a < 0, a * b, a);
    case IG_P_EQUAL: return truth(a == b);
    case IG_P_LESS: return truth(a < b);
    case IG_P_LESS_EQUAL: return truth(a <= b);
    case IG_P_AND: return truth((a != 0) & (b != 0));
    case IG_P_OR: return truth((a != 0) | (b != 0));
    case IG_P_WHERE: return ig_select(a != 0, b, c);
    default: return ig_activate(op, a, alpha, beta);
    }
}

/* Whole vectors only: `count` is rounded up. */
IG_INLINE void sweep(const ig_opcode op, const ig_instruction *step, const float *const *values,
                     float *out, int64_t count) {
    const float *a = values[step->a];
    const float *b = op >= IG_P_ADD ? values[step->b] : a;
    const float *c = op == IG_P_WHERE ? values[step->c] : a;
    float alpha = step->alpha;
    float beta = step->beta;
    for (int64_t i = 0; i < count; i += IG_LANES)
        ig_store(out + i, compute(op, ig_load(a + i), ig_load(b + i), ig_load(c + i), alpha, beta));
}

__attribute__((noinline)) static void
run_instruction(const ig_instruction *step, const float *const *values, float *out, int64_t count) {
#define SWEEP(op)                                                                                  \
    case op: sweep(op, step, values, out, count); break;
    switch (step->op) {
        IG_ACTIVATIONS(SWEEP)
        SWEEP(IG_P_NEG)
        SWEEP(IG_P_ABS)
        SWEEP(IG_P_SQRT)
        SWEEP(IG_P_RECIPROCAL)
        SWEEP(IG_P_EXP)
        SWEEP(IG_P_LOG)
        SWEEP(IG_P_ERF)
        SWEEP(IG_P_SIN)
        SWEEP(IG_P_COS)
        SWEEP(IG_P_FLOOR)
        SWEEP(IG_P_CEIL)
        SWEEP(IG_P_ROUND)
        SWEEP(IG_P_NOT)
        SWEEP(IG_P_SOFTPLUS)
        SWEEP(IG_P_ELU)
        SWEEP(IG_P_QUANTIZE)
        SWEEP(IG_P_DEQUANTIZE)
        SWEEP(IG_P_ADD)
        SWEEP(IG_P_SUB)
        SWEEP(IG_P_MUL)
        SWEEP(IG_P_DIV)
        SWEEP(IG_P_POW)
        SWEEP(IG_P_MIN)
        SWEEP(IG_P_MAX)
        SWEEP(IG_P_PRELU)
        SWEEP(IG_P_EQUAL)
        SWEEP(IG_P_LESS)
        SWEEP(IG_P_LESS_EQUAL)
        SWEEP(IG_P_AND)
        SWEEP(IG_P_OR)
        SWEEP(IG_P_WHERE)
    case IG_P_INPUT:
    case IG_P_CONST:
    case IG_P_COUNT: break;
    }
#undef SWEEP
}

/* ---- Moving chunks in and out ---- */

/* Part of one row, or several whole rows. */
typedef struct chunk {
    int64_t row, column, rows, columns;
} chunk;

IG_INLINE int64_t chunk_offset(const ig_operand *operand, chunk at) {
    return at.row * operand->row_stride + at.column * operand->column_stride;
}

/* The operand's own memory, if that holds the chunk as a dense run of whole vectors. */
IG_INLINE float *in_place(const ig_operand *operand, chunk at) {
    bool dense = operand->column_stride == 1 && (at.rows == 1 || operand->row_stride == at.columns);
    if (!dense || operand->dtype != IG_FLOAT32 || at.rows * at.columns % IG_LANES) return NULL;
    return (float *)operand->data + chunk_offset(operand, at);
}

/* This and the next may write up to a vector past `count`. */
static void fill(float *to, float value, int64_t count) {
    for (int64_t i = 0; i < count; i += IG_LANES) ig_store(to + i, ig_splat(value));
}

IG_INLINE void load_floats(float *to, const float *from, int64_t stride, int64_t count) {
    if (stride == 1) {
        for (int64_t i = 0; i < count; i += IG_LANES)
            ig_store(to + i, ig_load_upto(from + i, count - i));
    } else if (stride == 0) {
        fill(to, *from, count);
    } else {
        for (int64_t i = 0; i < count; i++) to[i] = from[i * stride];
    }
}

/* With a `sign` of 128 the bytes are signed. */
static void load_bytes(float *restrict to, const uint8_t *restrict from, int64_t stride,
                       int64_t count, int sign) {
    if (stride == 0) {
        fill(to, (float)((*from ^ sign) - sign), count);
        return;
    }
    int64_t i = 0;
    for (; stride == 1 && i + IG_LANES <= count; i += IG_LANES)
        ig_store(to + i, ig_to_float((ig_load_words(from + i) ^ sign) - sign));
    for (; i < count; i++) to[i] = (float)((from[i * stride] ^ sign) - sign);
}

IG_INLINE void load_chunk(float *to, const ig_operand *operand, chunk at) {
    int64_t offset = chunk_offset(operand, at);
    int64_t row_stride = operand->row_stride;
    int64_t stride = operand->column_stride;
    if (row_stride == at.columns * stride) at = (chunk){.rows = 1, .columns = at.rows * at.columns};
    if (operand->dtype == IG_FLOAT32) {
        const float *from = (const float *)operand->data + offset;
        for (int64_t r = 0; r < at.rows; r++)
            load_floats(to + r * at.columns, from + r * row_stride, stride, at.columns);
        return;
    }
    const uint8_t *from = (const uint8_t *)operand->data + offset;
    int sign = operand->dtype == IG_INT8 ? 128 : 0;
    for (int64_t r = 0; r < at.rows; r++)
        load_bytes(to + r * at.columns, from + r * row_stride, stride, at.columns, sign);
    if (operand->dtype != IG_BOOL) return;
    /* Any byte but 0 is true: Pillow's masks hold 255. */
    for (int64_t i = 0; i < at.rows * at.columns; i += IG_LANES)
        ig_store(to + i, ig_vmin(ig_load(to + i), ig_splat(1)));
}

IG_INLINE void store_floats(float *to, const float *from, int64_t stride, int64_t count) {
    if (stride == 1) {
        for (int64_t i = 0; i < count; i += IG_LANES)
            ig_store_upto(to + i, ig_load(from + i), count - i);
    } else {
        for (int64_t i = 0; i < count; i++) to[i * stride] = from[i];
    }
}

static void store_bools(uint8_t *restrict to, const float *restrict from, int64_t stride,
                        int64_t count) {
    int64_t i = 0;
    for (; stride == 1 && i + BYTE_RUN <= count; i += BYTE_RUN)
        for (int j = 0; j < BYTE_RUN; j++) to[i + j] = from[i + j] != 0;
    for (; i < count; i++) to[i * stride] = from[i] != 0;
}

IG_INLINE void store_code_vectors(uint8_t *to, const float *from, const int vectors) {
    ig_ivec words[IG_QUAD] = {0};
    IG_EACH (j, vectors) words[j] = ig_to_int(ig_load(from + j * IG_LANES));
    ig_store_bytes_upto(to, ig_narrow(words, 0), vectors * IG_LANES);
}

static void store_codes(uint8_t *restrict to, const float *restrict from, int64_t stride,
                        int64_t count) {
    int64_t i = 0;
    for (; stride == 1 && i + IG_BYTE_LANES <= count; i += IG_BYTE_LANES)
        store_code_vectors(to + i, from + i, IG_QUAD);
    if (stride == 1 && i + IG_SHORT_LANES <= count) {
        store_code_vectors(to + i, from + i, IG_QUAD / 2);
        i += IG_SHORT_LANES;
    }
    if (stride == 1 && i + IG_LANES <= count) {
        store_code_vectors(to + i, from + i, 1);
        i += IG_LANES;
    }
    for (; i < count; i++) to[i * stride] = (uint8_t)from[i];
}

IG_INLINE void store_chunk(const ig_operand *operand, const float *from, chunk at) {
    int64_t offset = chunk_offset(operand, at);
    int64_t row_stride = operand->row_stride;
    int64_t stride = operand->column_stride;
    if (row_stride == at.columns * stride) at = (chunk){.rows = 1, .columns = at.rows * at.columns};
    if (operand->dtype == IG_FLOAT32) {
        float *to = (float *)operand->data + offset;
        for (int64_t r = 0; r < at.rows; r++)
            store_floats(to + r * row_stride, from + r * at.columns, stride, at.columns);
        return;
    }
    uint8_t *to = (uint8_t *)operand->data + offset;
    for (int64_t r = 0; r < at.rows; r++, to += row_stride, from += at.columns) {
        if (operand->dtype == IG_BOOL)
            store_bools(to, from, stride, at.columns);
        else
            store_codes(to, from, stride, at.columns);
    }
}

/* ---- Programs ---- */

typedef struct machine {
    const ig_program *program;
    const ig_operand *inputs, *result;
    bool whole_rows;
    const float *values[IG_MAX_INSTRUCTIONS];
    /* A buffer for each instruction, with room for a vector's overrun. */
    _Alignas(IG_ALIGNMENT) float buffers[IG_MAX_INSTRUCTIONS][CHUNK + IG_ALIGNMENT / sizeof(float)];
} machine;

IG_INLINE const float *input_chunk(machine *m, int index, chunk at) {
    const ig_operand *input = &m->inputs[m->program->code[index].a];
    bool first = at.row == 0 && at.column == 0;
    bool repeats = input->row_stride == 0 && (m->whole_rows || input->column_stride == 0);
    if (repeats && !first) return m->values[index];
    const float *own = in_place(input, at);
    if (own) return own;
    load_chunk(m->buffers[index], input, at);
    return m->buffers[index];
}

/* No chunk is larger than the first, so what all of them share is loaded only then. */
IG_INLINE void run_chunk(machine *m, chunk at) {
    int64_t count = at.rows * at.columns;
    int last = m->program->count - 1;
    float *target = in_place(m->result, at);
    for (int i = 0; i <= last; i++) {
        const ig_instruction *step = &m->program->code[i];
        if (step->op == IG_P_INPUT) {
            m->values[i] = input_chunk(m, i, at);
        } else if (step->op == IG_P_CONST) {
            if (at.row == 0 && at.column == 0) fill(m->buffers[i], step->alpha, count);
            m->values[i] = m->buffers[i];
        } else {
            float *out = i == last && target ? target : m->buffers[i];
            run_instruction(step, m->values, out, count);
            m->values[i] = out;
        }
    }
    if (m->values[last] != target) store_chunk(m->result, m->values[last], at);
}

void ig_evaluate(const ig_program *program, const ig_operand *inputs, const ig_operand *result,
                 int64_t rows, int64_t columns) {
    machine m; /* too large to clear */
    m.program = program;
    m.inputs = inputs;
    m.result = result;
    m.whole_rows = columns <= CHUNK;
    int64_t chunk_rows = ig_max(1, CHUNK / ig_max(columns, 1));
    /* That many rows of any length make whole vectors. */
    if (chunk_rows > IG_LANES) chunk_rows -= chunk_rows % IG_LANES;
    for (int64_t row = 0; row < rows; row += chunk_rows) {
        for (int64_t column = 0; column < columns; column += CHUNK) {
            run_chunk(&m, (chunk){row, column, ig_min(chunk_rows, rows - row),
                                  ig_min(CHUNK, columns - column)});
        }
    }
}
