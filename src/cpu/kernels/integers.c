/* Elementwise operators on int64, int32 and bool, from which models make masks and positions. */
#include <string.h>

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/vec.h"

enum {
    RUN = 64, /* a fixed length of loop, which compilers turn into vector instructions */
    BLOCK = 4096,
    MOST_OPERANDS = 3,
    RESULT = MOST_OPERANDS /* the result's stream */
};

typedef enum operation {
    CAST,
    ADD,
    SUB,
    MUL,
    MIN,
    MAX,
    EQUAL,
    LESS,
    LESS_OR_EQUAL,
    GREATER,
    GREATER_OR_EQUAL,
    WHERE
} operation;

#define TYPES (IG_ONLY(IG_INT64) | IG_ONLY(IG_INT32) | IG_ONLY(IG_BOOL))

/* ---- Runs: every operand is widened to int64 ---- */

IG_INLINE void widen(int64_t *restrict to, const void *restrict from, ig_dtype dtype, int64_t step,
                     int64_t count) {
    if (dtype == IG_INT64)
        for (int64_t i = 0; i < count; i++) to[i] = ((const int64_t *)from)[i * step];
    else if (dtype == IG_INT32)
        for (int64_t i = 0; i < count; i++) to[i] = ((const int32_t *)from)[i * step];
    else
        for (int64_t i = 0; i < count; i++) to[i] = ((const uint8_t *)from)[i * step] != 0;
}

IG_INLINE void narrow(void *restrict to, const int64_t *restrict from, ig_dtype dtype,
                      int64_t count) {
    if (dtype == IG_INT64)
        memcpy(to, from, (size_t)count * sizeof *from);
    else if (dtype == IG_INT32)
        for (int64_t i = 0; i < count; i++) ((uint32_t *)to)[i] = (uint32_t)from[i];
    else
        for (int64_t i = 0; i < count; i++) ((uint8_t *)to)[i] = from[i] != 0;
}

/* Returns a whole run, of which the first `count` are the operand's. */
static const int64_t *load_run(int64_t *restrict buffer, const void *restrict from, ig_dtype dtype,
                               int64_t step, int64_t count) {
    if (count == RUN && step == 1 && dtype == IG_INT64) return from;
    if (count == RUN && step == 1)
        widen(buffer, from, dtype, 1, RUN);
    else if (step == 0)
        widen(buffer, from, dtype, 0, RUN);
    else
        widen(buffer, from, dtype, step, count);
    return buffer;
}

static void store_run(void *restrict to, const int64_t *restrict from, ig_dtype dtype,
                      int64_t count) {
    if (count == RUN)
        narrow(to, from, dtype, RUN);
    else
        narrow(to, from, dtype, count);
}

#define EACH(result)                                                                               \
    for (int i = 0; i < RUN; i++) out[i] = (int64_t)(result)

static void compute(operation op, int64_t *restrict out, const int64_t *restrict a,
                    const int64_t *restrict b, const int64_t *restrict c) {
    switch (op) {
    case CAST: EACH(a[i]); break;
    case ADD: EACH((uint64_t)a[i] + (uint64_t)b[i]); break;
    case SUB: EACH((uint64_t)a[i] - (uint64_t)b[i]); break;
    case MUL: EACH((uint64_t)a[i] * (uint64_t)b[i]); break;
    case MIN: EACH(b[i] < a[i] ? b[i] : a[i]); break;
    case MAX: EACH(b[i] > a[i] ? b[i] : a[i]); break;
    case EQUAL: EACH(a[i] == b[i]); break;
    case LESS: EACH(a[i] < b[i]); break;
    case LESS_OR_EQUAL: EACH(a[i] <= b[i]); break;
    case GREATER: EACH(a[i] > b[i]); break;
    case GREATER_OR_EQUAL: EACH(a[i] >= b[i]); break;
    case WHERE: EACH((b[i] & -a[i]) | (c[i] & ~-a[i])); break;
    }
}

/* ---- Blocks ---- */

static bool fits_integers(const ig_tactic *tactic, const ig_node *node) {
    operation op = tactic->variant[0];
    if (node->in_count != (op == CAST ? 1 : op == WHERE ? 3 : 2)) return false;
    for (int i = 0; i < node->in_count; i++)
        if (!ig_is_tensor_of(node->in[i], TYPES)) return false;
    return ig_is_tensor_of(node->out[0], TYPES);
}

/* The result is dense, so its columns follow each other. */
static void prepare_integers(ig_launch *launch, ig_arena *arena) {
    ig_loops *loops = launch->state = IG_NEW(arena, ig_loops, 1);
    ig_add_broadcast_loops(loops, launch->in, launch->in_count, launch->out[0], RESULT);
    ig_block_loops(loops, BLOCK, BLOCK);
}

static char *element_at(const ig_tensor *tensor, int64_t offset) {
    ig_dtype dtype = tensor->dtype;
    return (char *)tensor->data + offset * (dtype == IG_INT64 ? 8 : dtype == IG_INT32 ? 4 : 1);
}

static void run_block(const void *job, const int64_t *offsets, int64_t rows, int64_t columns) {
    const ig_launch *launch = job;
    const int64_t *down = ig_row_loop(launch->state)->stride;
    const int64_t *across = ig_column_loop(launch->state)->stride;
    int64_t buffers[MOST_OPERANDS][RUN] = {0}, result[RUN];
    const int64_t *runs[] = {buffers[0], buffers[1], buffers[2]};
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += RUN) {
            int64_t count = ig_min(RUN, columns - column);
            for (int k = 0; k < launch->in_count; k++) {
                if (column && !across[k]) continue;
                const ig_tensor *in = launch->in[k];
                const char *from = element_at(in, offsets[k] + row * down[k] + column * across[k]);
                runs[k] = load_run(buffers[k], from, in->dtype, across[k], count);
            }
            compute(launch->tactic->variant[0], result, runs[0], runs[1], runs[2]);
            store_run(element_at(launch->out[0], offsets[RESULT] + row * down[RESULT] + column),
                      result, launch->out[0]->dtype, count);
        }
    }
}

static ig_status run_integers(const ig_launch *launch) {
    const ig_loops *loops = launch->state;
    ig_parallel_blocks(launch->threads, loops, 4 * loops->block_rows * loops->block_columns,
                       run_block, launch);
    return IG_OK;
}

#define INTEGERS(name_, op_, operation_)                                                           \
    {                                                                                              \
        .name = "integer_" name_, .op = (op_), .variant = {operation_}, .fits = fits_integers,     \
        .prepare = prepare_integers, .run = run_integers                                           \
    }

const ig_tactic IG_ISA(ig_integer_tactics)[] = {
    INTEGERS("cast", "Cast", CAST),
    INTEGERS("add", "Add", ADD),
    INTEGERS("sub", "Sub", SUB),
    INTEGERS("mul", "Mul", MUL),
    INTEGERS("min", "Min", MIN),
    INTEGERS("max", "Max", MAX),
    INTEGERS("equal", "Equal", EQUAL),
    INTEGERS("less", "Less", LESS),
    INTEGERS("less_or_equal", "LessOrEqual", LESS_OR_EQUAL),
    INTEGERS("greater", "Greater", GREATER),
    INTEGERS("greater_or_equal", "GreaterOrEqual", GREATER_OR_EQUAL),
    INTEGERS("where", "Where", WHERE),
    {0},
};
