/* What each reduction keeps of some elements, how two such states combine, and its result. */

struct sum_reducer {
    using state = amount;
    using result = element;
    static IG_INLINE state identity() {
        return 0;
    }
    static IG_INLINE state lift(element x, int64_t) {
        return number(x);
    }
    static IG_INLINE state combine(state a, state b) {
        return a + b;
    }
    static IG_INLINE result finish(state total, int64_t) {
        return total;
    }
};

struct mean_reducer : sum_reducer {
    static IG_INLINE result finish(state total, int64_t length) {
        return IS_REAL || length ? number(total) / number(length) : 0;
    }
};

struct l1_reducer : sum_reducer {
    static IG_INLINE state lift(element x, int64_t) {
        return number(x) < 0 ? -amount(x) : amount(x);
    }
};

struct sum_square_reducer : sum_reducer {
    static IG_INLINE state lift(element x, int64_t) {
        return amount(x) * amount(x);
    }
};

struct product_reducer : sum_reducer {
    static IG_INLINE state identity() {
        return 1;
    }
    static IG_INLINE state combine(state a, state b) {
        return a * b;
    }
};

template <bool SMALLEST> struct extreme_reducer {
    using state = number;
    using result = element;
    static IG_INLINE state identity() {
        return SMALLEST ? HIGHEST : LOWEST;
    }
    static IG_INLINE state lift(element x, int64_t) {
        return x;
    }
    static IG_INLINE state combine(state a, state b) {
        return SMALLEST ? nan_min(a, b) : nan_max(a, b);
    }
    static IG_INLINE result finish(state extreme, int64_t) {
        return extreme;
    }
};

template <bool SMALLEST> struct arg_reducer {
    struct state {
        uint64_t key;
        int64_t index;
    };
    using result = int64_t;
    static IG_INLINE state identity() {
        return {0, LAST_WINS ? -1 : INT64_MAX};
    }
    static IG_INLINE state lift(element x, int64_t index) {
        return {key_of(x, SMALLEST, true), index};
    }
    static IG_INLINE state combine(state a, state b) {
        bool wins_tie = LAST_WINS ? b.index > a.index : b.index < a.index;
        return b.key > a.key || (b.key == a.key && wins_tie) ? b : a;
    }
    static IG_INLINE result finish(state best, int64_t) {
        return best.index;
    }
};

#if IS_REAL

struct l2_reducer : sum_square_reducer {
    static IG_INLINE result finish(state total, int64_t) {
        return sqrt(total);
    }
};

struct log_sum_reducer : sum_reducer {
    static IG_INLINE result finish(state total, int64_t) {
        return log(total);
    }
};

struct log_sum_exp_reducer {
    struct state {
        number largest, sum; /* of exp(x - largest) */
    };
    using result = element;
    static IG_INLINE state identity() {
        return {LOWEST, 0};
    }
    static IG_INLINE state lift(element x, int64_t) {
        return {x, 1};
    }
    static IG_INLINE state combine(state a, state b) {
        number ratio = a.largest == b.largest ? 1 : exp(-fabs(a.largest - b.largest));
        number sum = a.largest > b.largest ? a.sum + b.sum * ratio : b.sum + a.sum * ratio;
        return {nan_max(a.largest, b.largest), sum};
    }
    static IG_INLINE result finish(state all, int64_t) {
        return all.largest + log(all.sum);
    }
};

/* Keeps distances from the mean, since a sum of squares would cancel where the mean is large. */
struct moments_reducer {
    struct state {
        float count, mean, squares;
    };
    using result = ig_group_statistics;
    static IG_INLINE state identity() {
        return {0, 0, 0};
    }
    static IG_INLINE state lift(element x, int64_t) {
        return {1, float(x), 0};
    }
    static IG_INLINE state combine(state a, state b) {
        float count = a.count + b.count, gap = b.mean - a.mean;
        float share = a.count ? __fdividef(b.count, count) : 1;
        return {count, a.mean + gap * share, a.squares + b.squares + a.count * share * gap * gap};
    }
    static IG_INLINE result finish(state all, int64_t) {
        return {all.mean, all.squares / all.count};
    }
};

#endif
