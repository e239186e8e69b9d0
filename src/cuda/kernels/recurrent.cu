/* RNN, GRU and LSTM: one product for the inputs of all the steps, and then the recurrence, either
 * with a block that loops over time for each sequence, or with a launch for each phase. */

using arguments = ig_recurrent_arguments;

constexpr int GATES = CELL == IG_LSTM_CELL ? 4 : CELL == IG_RNN_CELL ? 1 : 3;
constexpr int PHASES = CELL == IG_TWO_PHASE_GRU_CELL ? 2 : 1;

/* 0 for an input that was left out. */
IG_INLINE float read(const void *tensor, int64_t at) {
    return tensor ? float(static_cast<const element *>(tensor)[at]) : 0;
}

IG_INLINE void write(void *tensor, int64_t at, float value) {
    if (tensor) static_cast<element *>(tensor)[at] = value;
}

/* ---- The inputs' share of the gates ---- */

constexpr int TILE = IG_PROJECTION_TILE, HALF_TILE = TILE / 2;
constexpr int ROWS_AT_ONCE = IG_PROJECTION_THREADS / TILE, FETCHES = TILE / ROWS_AT_ONCE;

/* A thread's elements of a tile, with zeros past the matrix's edges. */
IG_INLINE void fetch_tile(float *to, const void *matrix, int64_t first_row, int64_t rows,
                          int64_t first_k, int64_t depth) {
    int64_t row = first_row + threadIdx.x / TILE, k = first_k + threadIdx.x % TILE;
#pragma unroll
    for (int i = 0; i < FETCHES; i++, row += ROWS_AT_ONCE)
        to[i] = row < rows && k < depth ? read(matrix, row * depth + k) : 0;
}

IG_KERNEL(0, IG_PROJECTION_THREADS)(const arguments a) {
    __shared__ float x_tile[TILE][TILE + 1], w_tile[TILE][TILE + 1];
    int64_t rows = a.steps * a.batch, per_way = GATES * a.hidden, columns = a.ways * per_way;
    int64_t first_row = int64_t(blockIdx.x) * TILE, first_column = blockIdx.y * TILE;
    int own_row = threadIdx.x / HALF_TILE, own_column = threadIdx.x % HALF_TILE;
    float sums[2][2] = {}, xs[FETCHES], ws[FETCHES];
    fetch_tile(xs, a.x, first_row, rows, 0, a.features);
    fetch_tile(ws, a.w, first_column, columns, 0, a.features);
    for (int64_t first_k = 0; first_k < a.features; first_k += TILE) {
#pragma unroll
        for (int i = 0; i < FETCHES; i++) {
            x_tile[threadIdx.x / TILE + i * ROWS_AT_ONCE][threadIdx.x % TILE] = xs[i];
            w_tile[threadIdx.x / TILE + i * ROWS_AT_ONCE][threadIdx.x % TILE] = ws[i];
        }
        __syncthreads();
        fetch_tile(xs, a.x, first_row, rows, first_k + TILE, a.features);
        fetch_tile(ws, a.w, first_column, columns, first_k + TILE, a.features);
#pragma unroll 8
        for (int k = 0; k < TILE; k++)
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++)
                    sums[i][j] +=
                        x_tile[own_row + i * HALF_TILE][k] * w_tile[own_column + j * HALF_TILE][k];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int64_t row = first_row + own_row + i / 2 * HALF_TILE;
        int64_t column = first_column + own_column + i % 2 * HALF_TILE;
        if (row >= rows || column >= columns) continue;
        float bias = read(a.bias, column < per_way ? column : column + per_way);
        a.projected[row * columns + column] = sums[i / 2][i % 2] + bias;
    }
}

/* ---- Sequences ---- */

/* The vectors of a state. H alternates between two, so that one phase can both read and write it.
 * MEMORY is an LSTM's cell, or a GRU's update gate between its phases. */
enum { H, MEMORY = 2, RESET_H };

/* One sequence in one direction. */
struct sequence {
    int64_t number, length;
    int way;
    float *state;
};

IG_INLINE sequence sequence_at(const arguments &a, int64_t number, int way, float *state) {
    int64_t length = a.lengths ? a.lengths[number] : a.steps;
    if (length < 0 || length > a.steps) {
        report_fault(a.fault, IG_FAULT_VALUE, length);
        length = 0;
    }
    return {number, length, way, state};
}

IG_INLINE int64_t offset_at(ig_recurrent_strides strides, const sequence &s, int64_t time) {
    return time * strides.step + s.way * strides.way + s.number * strides.sequence;
}

IG_INLINE void write_last(const arguments &a, const sequence &s, int unit, float h, float c) {
    write(a.last_h, offset_at(a.state_strides, s, 0) + unit, h);
    write(a.last_c, offset_at(a.state_strides, s, 0) + unit, c);
}

IG_INLINE void start_unit(const arguments &a, const sequence &s, int unit) {
    int64_t at = offset_at(a.state_strides, s, 0) + unit;
    /* A sequence that sequence_lens calls empty ends in a state of zeros. */
    bool starts = s.length > 0 || !a.lengths;
    float h = starts ? read(a.initial_h, at) : 0, c = starts ? read(a.initial_c, at) : 0;
    /* The products go on reading every vector after a sequence has ended. */
    for (int i = 0; i < IG_STATE_VECTORS; i++) s.state[i * a.hidden + unit] = i == MEMORY ? c : h;
    if (s.length == 0) write_last(a, s, unit, h, c);
}

/* ---- Cells: `in` is the input's share of a unit's gates, and `own` is the state's ---- */

IG_INLINE float gate(const arguments &a, float x) {
    return sigmoid(clip(x, -a.clip, a.clip));
}

IG_INLINE float candidate(const arguments &a, float x) {
    return tanhf(clip(x, -a.clip, a.clip));
}

IG_INLINE float lstm_cell(const arguments &a, const sequence &s, int unit, const float *in,
                          const float *own, float &c) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    auto peep = [&](int which) {
        float x = in[which] + own[which];
        if (a.peepholes) x += read(a.peepholes, (3 * s.way + which) * a.hidden + unit) * c;
        return gate(a, x);
    };
    float input = peep(INPUT), forget = a.couples_gates ? 1 - input : peep(FORGET);
    c = forget * c + input * candidate(a, in[CANDIDATE] + own[CANDIDATE]);
    return peep(OUTPUT) * tanhf(c);
}

/* Returns the new h, or after the first of two phases the old one times the reset gate. */
template <int PHASE>
IG_INLINE float gru_cell(const arguments &a, const float *in, const float *own, float h,
                         float &update) {
    enum { UPDATE, RESET, CANDIDATE };
    float reset = 1;
    if (PHASE == 0) {
        update = gate(a, in[UPDATE] + own[UPDATE]);
        reset = gate(a, in[RESET] + own[RESET]);
        if (PHASES == 2) return reset * h;
    }
    return (1 - update) * candidate(a, in[CANDIDATE] + reset * own[CANDIDATE]) + update * h;
}

/* ---- Phases ---- */

template <int PHASE> constexpr bool has_gate(int gate) {
    return PHASES == 1 || (gate == GATES - 1) == (PHASE == 1);
}

/* Adds a lane's part of the products of a unit's rows of R with some sequences' states. */
template <int PHASE, int LANES, int SEQUENCES, int WIDTH>
IG_INLINE void multiply(const element *rows, const float *const *states, int hidden,
                        float (*sums)[GATES]) {
#pragma unroll 2
    for (int k = threadIdx.x % LANES * WIDTH; k < hidden; k += LANES * WIDTH) {
        float h[SEQUENCES][WIDTH], weights[WIDTH];
#pragma unroll
        for (int s = 0; s < SEQUENCES; s++) load_floats<WIDTH>(h[s], states[s] + k);
#pragma unroll
        for (int g = 0; g < GATES; g++) {
            if (!has_gate<PHASE>(g)) continue;
            load_floats<WIDTH>(weights, rows + int64_t(g) * hidden * hidden + k);
#pragma unroll
            for (int i = 0; i < SEQUENCES * WIDTH; i++)
                sums[i / WIDTH][g] += weights[i % WIDTH] * h[i / WIDTH][i % WIDTH];
        }
    }
}

template <int PHASE>
IG_INLINE void finish_unit(const arguments &a, const sequence &s, int unit, int64_t step,
                           int64_t time, const float *in, const float *own) {
    float *state = s.state + unit, &memory = state[MEMORY * a.hidden], h;
    if constexpr (CELL == IG_LSTM_CELL) {
        h = lstm_cell(a, s, unit, in, own, memory);
    } else if constexpr (CELL == IG_RNN_CELL) {
        h = candidate(a, in[0] + own[0]);
    } else {
        h = gru_cell<PHASE>(a, in, own, state[(H + step % 2) * a.hidden], memory);
    }
    if (PHASE < PHASES - 1) {
        state[RESET_H * a.hidden] = h;
        return;
    }
    state[(H + 1 - step % 2) * a.hidden] = h;
    write(a.y, offset_at(a.y_strides, s, time) + unit, h);
    if (step == s.length - 1) write_last(a, s, unit, h, memory);
}

/* LANES lanes take one unit of up to SEQUENCES sequences, whose states follow `first_state`. Lane
 * i finishes the ith, and is given it as `s`. All the lanes of a warp come here. */
template <int PHASE, int LANES, int SEQUENCES>
IG_INLINE void run_phase(const arguments &a, const sequence &s, const float *first_state, int count,
                         int unit, int64_t step) {
    int lane = threadIdx.x % LANES, hidden = a.hidden;
    bool finishes = unit < hidden && lane < count, is_live = finishes && step < s.length;
    int64_t time = a.reverses || s.way == 1 ? s.length - 1 - step : step;
    float in[GATES], own[GATES], sums[SEQUENCES][GATES] = {};
    /* These are asked for first, so that they arrive during the product. */
#pragma unroll
    for (int g = 0; g < GATES; g++) {
        int64_t row = g * a.hidden + unit;
        in[g] = is_live ? a.projected[offset_at(a.projected_strides, s, time) + row] : 0;
        own[g] = is_live ? read(a.bias, (2 * s.way + 1) * GATES * a.hidden + row) : 0;
    }
    const float *states[SEQUENCES];
#pragma unroll
    for (int i = 0; i < SEQUENCES; i++) {
        int vector = PHASE ? RESET_H : H + step % 2;
        states[i] = first_state + (min(i, count - 1) * IG_STATE_VECTORS + vector) * a.hidden;
    }
    const element *rows = static_cast<const element *>(a.r) +
                          (s.way * GATES * a.hidden + min(unit, hidden - 1)) * hidden;
    if (a.has_vector_weights) {
        multiply<PHASE, LANES, SEQUENCES, 4>(rows, states, hidden, sums);
    } else {
        multiply<PHASE, LANES, SEQUENCES, 1>(rows, states, hidden, sums);
    }
#pragma unroll
    for (int i = 0; i < SEQUENCES * GATES; i++) {
        if (!has_gate<PHASE>(i % GATES)) continue;
        float sum = warp_sum<LANES>(sums[i / GATES][i % GATES]);
        if (lane == i / GATES) own[i % GATES] += sum;
    }
    if (is_live) {
        finish_unit<PHASE>(a, s, unit, step, time, in, own);
    } else if (finishes) {
        write(a.y, offset_at(a.y_strides, s, step) + unit, 0);
    }
}

template <int PHASE>
IG_INLINE void run_all_units(const arguments &a, const sequence &s, int64_t step) {
    enum { LANES = IG_IN_BLOCK_LANES };
    for (int first = 0; first < a.hidden; first += blockDim.x / LANES)
        run_phase<PHASE, LANES, 1>(a, s, s.state, 1, first + threadIdx.x / LANES, step);
    __syncthreads();
}

IG_KERNEL(1, IG_IN_BLOCK_THREADS)(const arguments a) {
    sequence s = sequence_at(a, blockIdx.x, blockIdx.z, dynamic_shared<float>());
    for (int unit = threadIdx.x; unit < a.hidden; unit += blockDim.x) start_unit(a, s, unit);
    __syncthreads();
    for (int64_t step = 0; step < a.steps; step++) {
        run_all_units<0>(a, s, step);
        if constexpr (PHASES == 2) run_all_units<1>(a, s, step);
    }
}

IG_KERNEL(2, IG_ONE_PHASE_THREADS)(const arguments a) {
    int64_t first = int64_t(blockIdx.x) * GROUPED, state_size = IG_STATE_VECTORS * a.hidden;
    int count = min(a.batch - first, int64_t(GROUPED)), lane = threadIdx.x % WARP_SIZE;
    int unit = blockIdx.y * IG_ONE_PHASE_UNITS + threadIdx.x / WARP_SIZE,
        own = min(lane, count - 1);
    float *states = a.states + (blockIdx.z * a.batch + first) * state_size;
    sequence s = sequence_at(a, first + own, blockIdx.z, states + own * state_size);
    if (a.phase < 0) {
        if (lane < count && unit < a.hidden) start_unit(a, s, unit);
    } else if (a.phase % PHASES == 0) {
        run_phase<0, WARP_SIZE, GROUPED>(a, s, states, count, unit, a.phase / PHASES);
    } else {
        run_phase<1, WARP_SIZE, GROUPED>(a, s, states, count, unit, a.phase / PHASES);
    }
}
