/* Recognises the common epilogues, and applies any epilogue to a finished tile. */
#include "cpu/kernels/epilogue.h"

#include "ops/fused/fused.h"

static bool is_activation(ig_opcode op) {
#define IS(candidate) || op == (candidate)
    return false IG_ACTIVATIONS(IS);
#undef IS
}

static bool is_extra(const ig_instruction *step) {
    return step->op == IG_P_INPUT && step->a > 0;
}

/* If `step` adds an extra to something, sets `addend` and returns that something; else `step`. */
static const ig_instruction *peel_addend(const ig_program *program, const ig_extra *extras,
                                         const ig_instruction *step, ig_extra *addend) {
    if (step->op != IG_P_ADD) return step;
    const ig_instruction *a = &program->code[step->a];
    const ig_instruction *b = &program->code[step->b];
    if (!is_extra(a) && !is_extra(b)) return step;
    *addend = extras[is_extra(a) ? a->a : b->a];
    return is_extra(a) ? b : a;
}

/* Reads the program from its result back. If it has another form, `e` is left as it was. */
static bool match_common_form(const ig_program *program, ig_epilogue *e) {
    ig_epilogue found = *e;
    const ig_instruction *step = &program->code[program->count - 1];
    step = peel_addend(program, e->extras, step, &found.late_addend);
    if (is_activation(step->op)) {
        bool relu = step->op == IG_P_RELU;
        found.activation = relu ? IG_P_CLIP : step->op;
        found.alpha = relu ? 0 : step->alpha;
        found.beta = relu ? INFINITY : step->beta;
        step = &program->code[step->a];
    }
    step = peel_addend(program, e->extras, step, &found.addend);
    if (step->op != IG_P_INPUT || step->a != 0) return false;
    if (found.activation == IG_P_INPUT && !found.addend.tensor) {
        found.addend = found.late_addend;
        found.late_addend = (ig_extra){0};
    }
    *e = found;
    return true;
}

ig_epilogue ig_prepare_epilogue(const ig_launch *launch, ig_arena *arena) {
    ig_epilogue e = {.activation = IG_P_INPUT};
    int first = ig_first_extra(launch->node);
    for (int k = 1; k < IG_MAX_OPERANDS && first + k - 1 < launch->in_count; k++) {
        const ig_tensor *extra = launch->in[first + k - 1];
        if (!extra) continue;
        bool vector = ig_count_between(extra, 0, extra->rank - 1) == 1;
        e.extras[k] = (ig_extra){extra, vector ? 0 : ig_row_stride(extra)};
    }
    ig_program program;
    ig_get_program(launch->node, &program);
    if (program.count && !match_common_form(&program, &e))
        e.program = ig_duplicate(arena, &program, sizeof program);
    e.clamp = e.activation == IG_P_CLIP;
    e.unfinished = e.program || e.late_addend.tensor || (e.activation != IG_P_INPUT && !e.clamp);
    return e;
}

/* ---- An activation with learned numbers: a PRelu, or a gain and an offset after any ---- */

/* A constant, or a vector from the tile's first column on. */
typedef struct coefficient {
    const float *vector;
    float constant;
} coefficient;

typedef struct learned {
    ig_instruction activation;
    coefficient slope, gain, offset;
} learned;

static bool read_coefficient(const ig_epilogue *e, int index, int64_t column, coefficient *c) {
    const ig_instruction *step = &e->program->code[index];
    if (step->op == IG_P_CONST) {
        *c = (coefficient){.constant = step->alpha};
        return true;
    }
    if (!is_extra(step) || e->extras[step->a].row_stride) return false;
    c->vector = ig_extra_at(&e->extras[step->a], 0, column);
    return true;
}

/* As peel_addend, for a coefficient. */
static const ig_instruction *peel_coefficient(const ig_epilogue *e, const ig_instruction *step,
                                              ig_opcode op, int64_t column, coefficient *c) {
    if (step->op != op) return step;
    if (read_coefficient(e, step->b, column, c)) return &e->program->code[step->a];
    return read_coefficient(e, step->a, column, c) ? &e->program->code[step->b] : step;
}

static bool match_learned(const ig_epilogue *e, int64_t column, learned *l) {
    *l = (learned){.gain.constant = 1, .offset.constant = -0.0F};
    const ig_instruction *step = &e->program->code[e->program->count - 1];
    step = peel_coefficient(e, step, IG_P_ADD, column, &l->offset);
    step = peel_coefficient(e, step, IG_P_MUL, column, &l->gain);
    l->activation = *step;
    if (step->op == IG_P_PRELU ? !read_coefficient(e, step->b, column, &l->slope)
                               : !is_activation(step->op))
        return false;
    step = &e->program->code[step->a];
    return step->op == IG_P_INPUT && step->a == 0;
}

IG_INLINE ig_vec load_coefficient(coefficient c, int64_t at, int64_t remaining) {
    return c.vector ? ig_load_upto(c.vector + at, remaining) : ig_splat(c.constant);
}

/* `count` vectors that are `step` floats apart, and share the coefficients of column `at`. */
IG_INLINE void apply_learned(const learned *l, const ig_opcode activation, float *data, int64_t at,
                             int64_t lanes, int64_t count, int64_t step) {
    ig_vec slope = load_coefficient(l->slope, at, lanes),
           gain = load_coefficient(l->gain, at, lanes);
    ig_vec offset = load_coefficient(l->offset, at, lanes);
    for (data += at; count > 0; count--, data += step) {
        ig_vec v = ig_load_upto(data, lanes);
        v = activation == IG_P_PRELU
                ? ig_select(v < 0, v * slope, v)
                : ig_activate(activation, v, l->activation.alpha, l->activation.beta);
        ig_store_upto(data, v * gain + offset, lanes);
    }
}

/* Constants go along each row, and vectors down a few rows at a time. */
IG_INLINE void sweep_learned(const learned l, const ig_opcode activation, ig_tile tile) {
    bool varies = l.slope.vector || l.gain.vector || l.offset.vector;
    int64_t whole = tile.columns / IG_LANES * IG_LANES, band = varies ? 8 : 1;
    for (int64_t r = 0; r < tile.rows; r += band) {
        float *row = tile.data + r * tile.stride;
        int64_t rows = ig_min(band, tile.rows - r);
        for (int64_t at = 0; at < whole; at = varies ? at + IG_LANES : whole)
            apply_learned(&l, activation, row, at, IG_LANES, varies ? rows : whole / IG_LANES,
                          varies ? tile.stride : IG_LANES);
        if (whole < tile.columns)
            apply_learned(&l, activation, row, whole, tile.columns - whole, rows, tile.stride);
    }
}

static void sweep_learned_tile(const learned *l, ig_tile tile) {
#define SWEEP(op)                                                                                  \
    case op: sweep_learned(*l, op, tile); break;
    switch (l->activation.op) {
        IG_ACTIVATIONS(SWEEP)
    default: sweep_learned(*l, IG_P_PRELU, tile);
    }
#undef SWEEP
}

/* ---- Any other program ---- */

static void interpret(const ig_epilogue *e, ig_tile tile) {
    ig_operand operands[IG_MAX_OPERANDS] = {{tile.data, tile.stride, 1, IG_FLOAT32}};
    for (int k = 1; k < IG_MAX_OPERANDS; k++) {
        const float *data = ig_extra_at(&e->extras[k], tile.row, tile.column);
        operands[k] = (ig_operand){(void *)data, e->extras[k].row_stride, 1, IG_FLOAT32};
    }
    ig_evaluate(e->program, operands, &operands[0], tile.rows, tile.columns);
}

static void run_program(const ig_epilogue *e, ig_tile tile) {
    learned l;
    if (match_learned(e, tile.column, &l))
        sweep_learned_tile(&l, tile);
    else
        interpret(e, tile);
}

/* ---- The common form ---- */

/* The parts of the common form that a sweep applies, by value so that stores cannot alias them. */
typedef struct stages {
    const float *addend, *late_addend; /* at the current row's first column, or NULL */
    float alpha, beta;
} stages;

IG_INLINE ig_vec apply_stages(stages s, const ig_opcode activation, const float *row, int64_t at,
                              int64_t remaining) {
    ig_vec v = ig_load_upto(row + at, remaining);
    if (s.addend) v += ig_load_upto(s.addend + at, remaining);
    v = ig_activate(activation, v, s.alpha, s.beta);
    return s.late_addend ? v + ig_load_upto(s.late_addend + at, remaining) : v;
}

/* The usual case, with two vectors in flight and nothing else to do between short rows. */
IG_INLINE void activate_rows(const ig_opcode activation, float alpha, float beta, ig_tile tile) {
    for (int64_t r = 0; r < tile.rows; r++) {
        float *row = tile.data + r * tile.stride;
        int64_t at = 0;
        for (; at + 2 * IG_LANES <= tile.columns; at += 2 * IG_LANES) {
            ig_vec pair[2];
            IG_EACH (j, 2)
                pair[j] = ig_activate(activation, ig_load(row + at + j * IG_LANES), alpha, beta);
            IG_EACH (j, 2) ig_store(row + at + j * IG_LANES, pair[j]);
        }
        if (at < tile.columns)
            ig_store(row + at, ig_activate(activation, ig_load(row + at), alpha, beta));
    }
}

IG_INLINE void sweep(const ig_epilogue *e, const ig_opcode activation, bool add, ig_tile tile) {
    if (!(add && e->addend.tensor) && !e->late_addend.tensor && tile.columns % IG_LANES == 0) {
        activate_rows(activation, e->alpha, e->beta, tile);
        return;
    }
    stages s = {.alpha = e->alpha, .beta = e->beta};
    for (int64_t r = 0; r < tile.rows; r++) {
        float *row = tile.data + r * tile.stride;
        s.addend = add ? ig_extra_at(&e->addend, tile.row + r, tile.column) : NULL;
        s.late_addend = ig_extra_at(&e->late_addend, tile.row + r, tile.column);
        int64_t at = 0;
        for (; at + IG_LANES <= tile.columns; at += IG_LANES)
            ig_store(row + at, apply_stages(s, activation, row, at, IG_LANES));
        int64_t rest = tile.columns - at;
        if (rest) ig_store_first(row + at, apply_stages(s, activation, row, at, rest), (int)rest);
    }
}

static void sweep_tile(const ig_epilogue *e, ig_opcode activation, bool add, ig_tile tile) {
#define SWEEP(op)                                                                                  \
    case op: sweep(e, op, add, tile); break;
    switch (activation) {
        IG_ACTIVATIONS(SWEEP)
    default: sweep(e, IG_P_INPUT, add, tile);
    }
#undef SWEEP
}

/* Dense rows become one long one, if no extra tells them apart. */
static ig_tile join_rows(const ig_epilogue *e, ig_tile tile) {
    if (tile.stride != tile.columns || e->extras[1].tensor) return tile;
    tile.columns *= tile.rows;
    tile.rows = 1;
    return tile;
}

void ig_finish_tile(const ig_epilogue *e, ig_tile tile) {
    tile = join_rows(e, tile);
    if (e->program) {
        run_program(e, tile);
    } else if (e->unfinished) {
        sweep_tile(e, e->clamp ? IG_P_INPUT : e->activation, false, tile);
    }
}

void ig_apply_epilogue(const ig_epilogue *e, ig_tile tile) {
    tile = join_rows(e, tile);
    if (e->program) {
        run_program(e, tile);
    } else if (e->unfinished || e->clamp || e->addend.tensor) {
        sweep_tile(e, e->activation, true, tile);
    }
}
