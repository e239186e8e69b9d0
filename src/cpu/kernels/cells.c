/* The recurrent product and the gates of LSTM, GRU and RNN cells. */
#include "cpu/kernels/cells.h"

#include "base/sizes.h"
#include "cpu/kernels/vec_math.h"

enum {
    MOST_GATES = 4,
    LINE_FLOATS = 16,
    MOST_HEIGHT = 6,
    MOST_SUMS = IG_REGISTERS * 3 / 4,
    GROUP = 8, /* blocks whose gates are applied together, so that their latencies overlap, */
    GROUP_CELLS = 2 * IG_CELL_ROWS /* unless they would have more rows than this among them */
};

typedef ig_vec gate_sums[MOST_GATES];

/* What a register tile sums: `width` of the matrix's `gates`, from `first` on. All are constants.
 */
typedef struct tile {
    int rows, first, width, gates;
    ig_storage storage;
} tile;

/* Adds one step of the depth. Beside the sums, there are registers for the shorter side only. */
IG_INLINE void add_term(gate_sums *sums, const char *w, const float *const *state, int64_t k,
                        const tile t) {
    const bool by_rows = t.rows > t.width;
    const int longer = by_rows ? t.rows : t.width, shorter = by_rows ? t.width : t.rows;
    IG_EACH (outer, longer) {
        IG_EACH (inner, shorter) {
            const int i = by_rows ? outer : inner, g = by_rows ? inner : outer;
            ig_vec factor = ig_splat(state[i][k]);
            ig_vec weights = ig_load_stored(w, k * t.gates + t.first + g, t.storage);
            sums[i][g] = t.rows == 1 ? ig_fma(factor, weights, sums[i][g])
                                     : ig_accumulate(sums[i][g], factor, weights);
        }
    }
}

/* One block of the matrix. Its tiles prefetch the next from `ahead` on, an integer since it may
 * stray from any object, and move that by `ahead_step` bytes for each step of the depth. */
typedef struct strip {
    const char *w;
    int64_t depth;
    uintptr_t ahead, ahead_step;
} strip;

/* A lone row sums even and odd depths apart, to keep enough additions in flight. */
IG_INLINE void multiply_block(gate_sums *out, strip s, const float *const *state, const tile t) {
    const int chains = t.rows == 1 ? 2 : 1, height = t.rows * chains;
    gate_sums sums[MOST_HEIGHT];
    IG_EACH (i, height)
        IG_EACH (g, t.width) sums[i][g] = ig_zero();
    for (int64_t k = 0; k < s.depth; k += 2) {
        IG_EACH (u, 2) {
            if (t.rows > 1) __builtin_prefetch((const void *)(s.ahead += s.ahead_step), 0, 2);
            add_term(sums + u % chains, s.w, state, k + u, t);
        }
    }
    IG_EACH (i, t.rows)
        IG_EACH (g, t.width)
            out[i][t.first + g] = chains == 2 ? sums[0][g] + sums[1][g] : sums[i][g];
}

/* Four gates of many rows go two at a time. Shorter tiles would read the weights more often. */
IG_INLINE void multiply_height(gate_sums *out, strip s, const float *const *state, const int rows,
                               const int gates, const ig_storage storage) {
    if (rows * gates <= MOST_SUMS) {
        multiply_block(out, s, state, (tile){rows, 0, gates, gates, storage});
    } else if (gates == MOST_GATES) {
        s.ahead_step /= 2;
        multiply_block(out, s, state, (tile){rows, 0, 2, gates, storage});
        s.ahead += s.ahead_step * (uintptr_t)s.depth;
        multiply_block(out, s, state, (tile){rows, 2, 2, gates, storage});
    }
}

IG_INLINE void multiply_rows(gate_sums *out, strip s, const float *const *state, int rows,
                             const int gates, const ig_storage storage) {
    switch (rows) {
    case 1: multiply_height(out, s, state, 1, gates, storage); break;
    case 2: multiply_height(out, s, state, 2, gates, storage); break;
    case 3: multiply_height(out, s, state, 3, gates, storage); break;
    case 4: multiply_height(out, s, state, 4, gates, storage); break;
    case 5: multiply_height(out, s, state, 5, gates, storage); break;
    default: multiply_height(out, s, state, MOST_HEIGHT, gates, storage);
    }
}

IG_INLINE void multiply_gates(gate_sums *out, strip s, const float *const *state, int rows,
                              int gates, const ig_storage storage) {
    switch (gates) {
    case 1: multiply_rows(out, s, state, rows, 1, storage); break;
    case 2: multiply_rows(out, s, state, rows, 2, storage); break;
    case 3: multiply_rows(out, s, state, rows, 3, storage); break;
    default: multiply_rows(out, s, state, rows, 4, storage);
    }
}

IG_INLINE void multiply_tile(gate_sums *out, strip s, const float *const *state, int rows,
                             int gates, ig_storage storage) {
    switch (storage) {
    case IG_AS_FLOAT16: multiply_gates(out, s, state, rows, gates, IG_AS_FLOAT16); break;
    case IG_AS_BFLOAT16: multiply_gates(out, s, state, rows, gates, IG_AS_BFLOAT16); break;
    default: multiply_gates(out, s, state, rows, gates, IG_AS_FLOAT32);
    }
}

/* The rows that are multiplied: one that is left of a larger batch is repeated. */
static int padded_rows(const ig_cell_step *step) {
    return step->rows == 1 && !step->alone ? 2 : step->rows;
}

/* They may be in another core's cache, and are not needed until the products are done. */
IG_INLINE void prefetch_inputs(const ig_cell_step *step, int64_t block, int first, int end) {
    int gates = step->stage == IG_STAGE_LSTM ? 4 : step->stage < IG_STAGE_RNN_TANH ? 3 : 1;
    for (int row = first; row < end && row < step->rows; row++)
        for (int gate = 0; gate < gates; gate++)
            __builtin_prefetch(step->cells[row].inputs + gate * step->hidden + block * IG_LANES);
}

static int tile_count(const ig_cell_step *step) {
    int most = step->stage == IG_STAGE_GRU ? (int)ig_min(MOST_HEIGHT, MOST_SUMS / 3) : MOST_HEIGHT;
    return (step->rows + most - 1) / most;
}

/* Tiles are as even as can be, so that none has a single row. */
__attribute__((noinline)) static void multiply(gate_sums *out, const ig_cell_step *step,
                                               const float *const *state, int64_t block,
                                               int tiles) {
    int rows = padded_rows(step), gates = ig_stage_gates(step->stage);
    int term_bytes = gates * IG_LANES * (int)ig_storage_bits(step->storage) / 8;
    strip s = {.depth = ig_cell_depth(step->hidden)};
    s.w = step->matrix + block * s.depth * term_bytes;
    s.ahead = (uintptr_t)s.w + (uintptr_t)((step->backward ? -s.depth : s.depth) * term_bytes);
    s.ahead_step = (uintptr_t)((term_bytes + tiles - 1) / tiles);
    for (int row = 0, height; tiles; row += height, tiles--) {
        height = tiles > 1 ? (rows - row) / tiles : rows - row;
        prefetch_inputs(step, block, row, row + height);
        multiply_tile(out + row, s, state + row, height, gates, step->storage);
        s.ahead += s.ahead_step * (uintptr_t)s.depth;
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

IG_INLINE void rnn_gate(const ig_cell_step *step, const ig_cell *cell, int64_t unit, ig_vec sum) {
    sum += input_share(cell, step->hidden, 0, unit);
    store_state(cell->next_h, step->hidden, unit,
                step->stage == IG_STAGE_RNN_TANH ? ig_vtanh(sum) : ig_vmax(ig_zero(), sum));
}

static void step_group(const ig_cell_step *step, const float *const *state, int64_t first,
                       int64_t count) {
    gate_sums sums[GROUP_CELLS];
    int pitch = padded_rows(step), tiles = tile_count(step);
    for (int64_t i = 0; i < count; i++) {
        int64_t block = step->backward ? count - 1 - i : i;
        multiply(sums + block * pitch, step, state, first + block, tiles);
    }
    for (int row = 0; row < step->rows; row++) {
        for (int64_t block = 0; block < count; block++) {
            int64_t unit = (first + block) * IG_LANES;
            const ig_vec *own = sums[block * pitch + row];
            if (step->stage == IG_STAGE_LSTM) {
                lstm_gates(&step->cells[row], step->hidden, unit, own);
            } else if (step->stage < IG_STAGE_RNN_TANH) {
                gru_gates(step, &step->cells[row], unit, own);
            } else {
                rnn_gate(step, &step->cells[row], unit, *own);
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
    for (int row = 0; row < padded_rows(step); row++) {
        const ig_cell *cell = &step->cells[row < step->rows ? row : 0];
        state[row] = step->stage == IG_STAGE_GRU_CANDIDATE ? cell->reset_h : cell->h;
    }
    for (int row = 0; row < step->rows; row++)
        claim_lines(step, state[row], step->cells[row].next_h);
    int64_t blocks = step->end_block - step->first_block;
    int64_t group = step->rows * GROUP <= GROUP_CELLS ? GROUP : GROUP_CELLS / step->rows;
    for (int64_t done = 0; done < blocks; done += group) {
        int64_t count = ig_min(group, blocks - done);
        int64_t first = step->backward ? step->end_block - done - count : step->first_block + done;
        step_group(step, state, first, count);
    }
}
