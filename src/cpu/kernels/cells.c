/* The recurrent product and the gates of LSTM and GRU cells. */
#include "cpu/kernels/cells.h"

#include "base/sizes.h"
#include "cpu/kernels/vec_math.h"

enum {
    MOST_GATES = 4,
    LINE_FLOATS = 16,
    GROUP = 8 /* blocks whose gates are applied together, so that their latencies overlap */
};

typedef ig_vec block_sums[IG_CELL_ROWS][MOST_GATES];

/* A lone row sums even and odd depths apart, to keep enough additions in flight. */
IG_INLINE void multiply_block(block_sums out, const char *w, const float *const *state,
                              int64_t depth, const int rows, const int gates,
                              const ig_storage storage) {
    const int chains = rows == 1 ? 2 : 1;
    ig_vec sums[IG_CELL_ROWS][MOST_GATES];
    IG_EACH (i, rows * chains)
        IG_EACH (g, gates) sums[i][g] = ig_zero();
    for (int64_t k = 0; k < depth; k += 2) {
        IG_EACH (u, 2) {
            IG_EACH (g, gates) {
                ig_vec weights = ig_load_stored(w, (k + u) * gates + g, storage);
                IG_EACH (i, rows) {
                    ig_vec *sum = &sums[i + u % chains][g];
                    *sum = ig_fma(ig_splat(state[i][k + u]), weights, *sum);
                }
            }
        }
    }
    IG_EACH (i, rows)
        IG_EACH (g, gates) out[i][g] = chains == 2 ? sums[0][g] + sums[1][g] : sums[i][g];
}

IG_INLINE void multiply_rows(block_sums out, const char *w, const float *const *state,
                             int64_t depth, int rows, const int gates, const ig_storage storage) {
    if (rows == 1) {
        multiply_block(out, w, state, depth, 1, gates, storage);
    } else if (rows == 2) {
        multiply_block(out, w, state, depth, 2, gates, storage);
    } else if (rows <= 3) {
        multiply_block(out, w, state, depth, 3, gates, storage);
    } else {
        multiply_block(out, w, state, depth, IG_CELL_ROWS, gates, storage);
    }
}

IG_INLINE void multiply_gates(block_sums out, const char *w, const float *const *state,
                              int64_t depth, int rows, int gates, const ig_storage storage) {
    switch (gates) {
    case 1: multiply_rows(out, w, state, depth, rows, 1, storage); break;
    case 2: multiply_rows(out, w, state, depth, rows, 2, storage); break;
    case 3: multiply_rows(out, w, state, depth, rows, 3, storage); break;
    default: multiply_rows(out, w, state, depth, rows, 4, storage);
    }
}

static void multiply(block_sums out, const ig_cell_step *step, const float *const *state,
                     int64_t block) {
    int gates = ig_stage_gates(step->stage), rows = step->rows;
    int64_t depth = ig_cell_depth(step->hidden);
    const char *w =
        step->matrix + block * depth * gates * IG_LANES * ig_storage_bits(step->storage) / 8;
    switch (step->storage) {
    case IG_AS_FLOAT16: multiply_gates(out, w, state, depth, rows, gates, IG_AS_FLOAT16); break;
    case IG_AS_BFLOAT16: multiply_gates(out, w, state, depth, rows, gates, IG_AS_BFLOAT16); break;
    default: multiply_gates(out, w, state, depth, rows, gates, IG_AS_FLOAT32);
    }
}

IG_INLINE ig_vec input_share(const ig_cell *cell, int64_t hidden, int gate, int64_t unit) {
    return ig_load_upto(cell->inputs + gate * hidden + unit, hidden - unit);
}

/* The padding stays zero even when the state is not finite, since the product reads it. */
IG_INLINE void store_state(float *state, int64_t hidden, int64_t unit, ig_vec v) {
    ig_store_upto(state + unit, v, hidden - unit);
}

IG_INLINE void lstm_gates(const ig_cell *cell, int64_t hidden, int64_t unit, const ig_vec *sums) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    ig_vec x[MOST_GATES];
    IG_EACH (g, MOST_GATES) x[g] = sums[g] + input_share(cell, hidden, g, unit);
    ig_vec added = ig_vsigmoid(x[INPUT]) * ig_vtanh(x[CANDIDATE]);
    ig_vec c = ig_fma(ig_vsigmoid(x[FORGET]), ig_load(cell->memory + unit), added);
    ig_store(cell->memory + unit, c);
    store_state(cell->next_h, hidden, unit, ig_vtanh(c) * ig_vsigmoid(x[OUTPUT]));
}

IG_INLINE void gru_gates(const ig_cell_step *step, const ig_cell *cell, int64_t unit,
                         const ig_vec *sums) {
    enum { UPDATE, RESET, CANDIDATE };
    int64_t hidden = step->hidden;
    ig_vec h = ig_load(cell->h + unit), update, recurrent;
    if (step->stage == IG_STAGE_GRU_CANDIDATE) {
        update = ig_load(cell->memory + unit);
        recurrent = sums[0];
    } else {
        update = ig_vsigmoid(sums[UPDATE] + input_share(cell, hidden, UPDATE, unit));
        ig_vec reset = ig_vsigmoid(sums[RESET] + input_share(cell, hidden, RESET, unit));
        if (step->stage == IG_STAGE_GRU_GATES) {
            ig_store(cell->memory + unit, update);
            store_state(cell->reset_h, hidden, unit, reset * h);
            return;
        }
        recurrent = reset * (sums[CANDIDATE] + ig_load(step->candidate_bias + unit));
    }
    ig_vec candidate = ig_vtanh(recurrent + input_share(cell, hidden, CANDIDATE, unit));
    store_state(cell->next_h, hidden, unit, ig_fma(update, h, (1 - update) * candidate));
}

/* They may be in another core's cache, and are not needed until the products are done. */
static void prefetch_inputs(const ig_cell_step *step, int64_t first_unit, int64_t end_unit) {
    int gates = step->stage == IG_STAGE_LSTM ? 4 : 3;
    for (int row = 0; row < step->rows; row++)
        for (int gate = 0; gate < gates; gate++)
            for (int64_t unit = first_unit; unit < end_unit; unit += LINE_FLOATS)
                __builtin_prefetch(step->cells[row].inputs + gate * step->hidden + unit);
}

static void step_group(const ig_cell_step *step, const float *const *state, int64_t first,
                       int64_t count) {
    block_sums sums[GROUP];
    prefetch_inputs(step, first * IG_LANES, ig_min((first + count) * IG_LANES, step->hidden));
    for (int64_t i = 0; i < count; i++) {
        int64_t block = step->backward ? count - 1 - i : i;
        multiply(sums[block], step, state, first + block);
    }
    for (int row = 0; row < step->rows; row++) {
        for (int64_t block = 0; block < count; block++) {
            int64_t unit = (first + block) * IG_LANES;
            if (step->stage == IG_STAGE_LSTM) {
                lstm_gates(&step->cells[row], step->hidden, unit, sums[block][row]);
            } else {
                gru_gates(step, &step->cells[row], unit, sums[block][row]);
            }
        }
    }
}

/* Other cores wrote part of the state, and still hold the lines that this step will write. Asking
 * for all of them at once, with a store for the latter, overlaps the transfers with the product. */
static void claim_lines(const ig_cell_step *step, const float *state, float *next_h) {
    for (int64_t unit = 0; unit < step->hidden; unit += LINE_FLOATS)
        __builtin_prefetch(state + unit);
    int64_t end = step->end_block * IG_LANES;
    for (int64_t unit = step->first_block * IG_LANES; unit < end; unit += LINE_FLOATS)
        next_h[unit] = 0;
}

void ig_step_cells(const ig_cell_step *step) {
    const float *state[IG_CELL_ROWS];
    for (int row = 0; row < IG_CELL_ROWS; row++) {
        const ig_cell *cell = &step->cells[row < step->rows ? row : 0];
        state[row] = step->stage == IG_STAGE_GRU_CANDIDATE ? cell->reset_h : cell->h;
    }
    for (int row = 0; row < step->rows; row++)
        claim_lines(step, state[row], step->cells[row].next_h);
    int64_t blocks = step->end_block - step->first_block;
    for (int64_t done = 0; done < blocks; done += GROUP) {
        int64_t count = ig_min(GROUP, blocks - done);
        int64_t first = step->backward ? step->end_block - done - count : step->first_block + done;
        step_group(step, state, first, count);
    }
}
