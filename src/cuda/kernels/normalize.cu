/* Softmax, LogSoftmax, LayerNormalization and RMSNormalization, with a team for each line. */

/* One member's vectors of a line. The first few are read once, and any others for each pass. */
template <int WIDTH> struct share {
    const element *x;
    result *y;
    int64_t x_step, y_step, first, end;
    int pitch;
    float held[IG_HELD_PER_THREAD][WIDTH];

    IG_INLINE share(const ig_normalize_arguments &a, int64_t line) {
        bool has_line = line < a.x_lines.count;
        x = static_cast<const element *>(a.x) + (has_line ? offset_of(a.x_lines, line) : 0);
        y = static_cast<result *>(a.y) + (has_line ? offset_of(a.y_lines, line) : 0);
        x_step = WIDTH > 1 ? 1 : a.x_step;
        y_step = WIDTH > 1 ? 1 : a.y_step;
        first = member_of(a.team) * WIDTH;
        end = has_line ? a.length : 0;
        pitch = a.team.size * WIDTH;
#pragma unroll
        for (int i = 0; i < IG_HELD_PER_THREAD; i++) {
            int64_t at = first + i * pitch;
            if (at < end) load_floats<WIDTH>(held[i], x + at * x_step);
        }
    }

    template <typename Visit> IG_INLINE void each_vector(Visit visit) const {
#pragma unroll
        for (int i = 0; i < IG_HELD_PER_THREAD; i++)
            if (first + i * pitch < end) visit(held[i], first + i * pitch);
#pragma unroll 2
        for (int64_t at = first + IG_HELD_PER_THREAD * pitch; at < end; at += pitch) {
            float values[WIDTH];
            load_floats<WIDTH>(values, x + at * x_step);
            visit(values, at);
        }
    }

    template <typename Visit> IG_INLINE void each(Visit visit) const {
        each_vector([&](const float *values, int64_t) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++) visit(values[i]);
        });
    }

    /* Stores each element's image under `map`, times its scale and plus its bias, if any. */
    template <typename Map>
    IG_INLINE void write(Map map, const result *scale = nullptr,
                         const result *bias = nullptr) const {
        each_vector([&](const float *values, int64_t at) {
            float results[WIDTH], scales[WIDTH], biases[WIDTH];
            if (scale) load_floats<WIDTH>(scales, scale + at);
            if (bias) load_floats<WIDTH>(biases, bias + at);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                results[i] = map(values[i]);
                if (scale) results[i] *= scales[i];
                if (bias) results[i] += biases[i];
            }
            store_floats<WIDTH>(y + at * y_step, results);
        });
    }
};

/* A NaN is passed over here, and spoils the sum that follows. */
template <int WIDTH> IG_INLINE float find_largest(const share<WIDTH> &own, ig_team team) {
    float largest = -INFINITY;
    own.each([&](float x) { largest = fmaxf(largest, x); });
    return team_reduce(team, largest, -INFINITY, [](float a, float b) { return fmaxf(a, b); });
}

/* ONNX defines Softmax by operators that each round to the input's type. */
IG_INLINE float rounded(float x) {
    return KIND == IG_HALF_SOFTMAX ? float(half(x)) : x;
}

template <int WIDTH> IG_INLINE void softmax(const share<WIDTH> &own, ig_team team) {
    float largest = find_largest(own, team), sum = 0;
    auto term = [&](float x) { return rounded(expf(rounded(x - largest))); };
    own.each([&](float x) { sum += term(x); });
    sum = team_sum(team, sum);
    float factor = 1 / (rounded(sum) < INFINITY ? rounded(sum) : sum);
    own.write([&](float x) { return term(x) * factor; });
}

/* The largest terms are 1, and are counted apart so that they do not swamp the small ones. */
template <int WIDTH> IG_INLINE void log_softmax(const share<WIDTH> &own, ig_team team) {
    float largest = find_largest(own, team), ones = 0, others = 0;
    own.each([&](float x) {
        bool is_one = x - largest == 0;
        ones += is_one;
        others += is_one ? 0 : expf(x - largest);
    });
    ones = team_sum(team, ones);
    float log_sum = log1pf(ones - 1 + team_sum(team, others));
    own.write([&](float x) { return x - largest - log_sum; });
}

template <int WIDTH>
IG_INLINE void standardize(const share<WIDTH> &own, const ig_normalize_arguments &a, int64_t line) {
    float mean = 0, squares = 0;
    if (KIND == IG_LAYER_NORM) {
        own.each([&](float x) { mean += x; });
        mean = team_sum(a.team, mean) / a.length;
    }
    own.each([&](float x) { squares += (x - mean) * (x - mean); });
    float factor = rsqrtf(team_sum(a.team, squares) / a.length + a.epsilon);
    own.write([&](float x) { return (x - mean) * factor; }, static_cast<const result *>(a.scale),
              static_cast<const result *>(a.bias));
    if (own.first != 0 || line >= a.x_lines.count) return;
    if (a.mean) a.mean[line] = mean;
    if (a.inverse_deviation) a.inverse_deviation[line] = factor;
}

template <int WIDTH> IG_INLINE void normalize(const ig_normalize_arguments &a) {
    int64_t line = line_of(a.team);
    share<WIDTH> own(a, line);
    if constexpr (KIND == IG_LAYER_NORM || KIND == IG_RMS_NORM) {
        standardize(own, a, line);
    } else if constexpr (KIND == IG_LOG_SOFTMAX) {
        log_softmax(own, a.team);
    } else {
        softmax(own, a.team);
    }
}

IG_KERNEL(0, IG_MOST_TEAM_THREADS)(const ig_normalize_arguments a) {
    normalize<IG_LINE_WIDTH>(a);
}

IG_KERNEL(1, IG_MOST_TEAM_THREADS)(const ig_normalize_arguments a) {
    normalize<1>(a);
}
