/* The functions that generated formulas call. Each gives what the reference kernel does. */
template <typename A, typename B> constexpr bool same = false;
template <typename A> constexpr bool same<A, A> = true;
template <typename T> constexpr bool is_real = same<T, float> || same<T, double>;
template <typename T> constexpr bool is_narrow_real = same<T, half> || same<T, bfloat16>;

/* An integer in a type whose arithmetic wraps. */
template <typename T> IG_INLINE auto bits(T x) {
    if constexpr (sizeof(T) == 8) {
        return uint64_t(x);
    } else {
        return uint32_t(x);
    }
}

/* Rounds to odd, after which rounding to a narrower float is as if done once. */
IG_INLINE float sticky_float(double x) {
    float low = __double2float_rz(x);
    return __uint_as_float(__float_as_uint(low) | (low != x));
}

/* A real saturates to 64 bits and then wraps, and NaN gives 0. */
template <typename To, typename From> IG_INLINE To convert(From x) {
    if constexpr (is_narrow_real<To>) {
        constexpr bool rounds_twice = same<From, double> || (same<To, bfloat16> && !is_real<From>);
        return rounds_twice ? sticky_float(x) : float(x);
    } else if constexpr (is_real<To> || !is_real<From>) {
        return To(x);
    } else if constexpr (same<From, float>) {
        if (same<To, uint64_t> && x > 0) return __float2ull_rz(x);
        return x != x ? 0 : To(__float2ll_rz(x));
    } else {
        if (same<To, uint64_t> && x > 0) return __double2ull_rz(x);
        return x != x ? 0 : To(__double2ll_rz(x));
    }
}

/* Divides in precision P, whose working type is R. NaN gives `low`. */
template <typename P, typename R, typename X, typename S>
IG_INLINE int quantize(X x, S scale, int zero_point, int low, int high) {
    R code = rint(R(convert<P>(R(convert<P>(x)) / R(convert<P>(scale))))) + zero_point;
    return code > low ? int(code < high ? code : high) : low;
}

template <typename T> IG_INLINE int64_t hot_position(T index, int64_t depth) {
    if (index != index || (same<T, uint64_t> && index > INT64_MAX)) return -1;
    return from_start(convert<int64_t>(index), depth);
}

/* ---- Reals ---- */

using ::gelu;
using ::gelu_tanh;
using ::sigmoid;
using ::softplus;

IG_INLINE double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

IG_INLINE double softplus(double x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

IG_INLINE double gelu(double x) {
    return 0.5 * x * erfc(x * -0.7071067811865476);
}

IG_INLINE double gelu_tanh(double x) {
    return x * sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x));
}

template <typename R> IG_INLINE R unit_clip(R x) {
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

template <typename R> IG_INLINE bool is_infinite(R x) {
    return fabs(x) == INFINITY;
}

template <typename R> IG_INLINE R floored_modulo(R a, R b) {
    R rest = fmod(a, b);
    if (rest == 0) return copysign(R(0), b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename R, typename E> IG_INLINE R real_power(R base, E exponent) {
    if (exponent == 2) return base * base;
    if constexpr (same<R, E>) return pow(base, exponent);
    return pow(double(base), double(exponent));
}

/* ---- Integers ---- */

template <typename T> IG_INLINE T checked_quotient(ig_fault fault, T a, T b) {
    bool overflows = b < 0 && b == -1 && a < 0 && T(-bits(a)) == a;
    if (b != 0 && !overflows) return a / b;
    report_fault(fault, overflows ? IG_FAULT_VALUE : IG_FAULT_DIVISION_BY_ZERO, a);
    return 0;
}

template <typename T> IG_INLINE T checked_remainder(ig_fault fault, T a, T b, bool floored) {
    if (b == 0) report_fault(fault, IG_FAULT_DIVISION_BY_ZERO, a);
    if (b == 0 || (b < 0 && b == -1)) return 0;
    T rest = a % b;
    return floored && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename T, typename E> IG_INLINE T integer_power(T base, E exponent) {
    if constexpr (is_real<E>) {
        if (exponent == floor(exponent) && fabs(exponent) < 0x1p63f)
            return integer_power(base, int64_t(exponent));
        return convert<T>(pow(double(base), double(exponent)));
    } else {
        if (exponent < 0 && base != 1 && base != -1) return 0;
        decltype(bits(base)) power = 1, factor = base;
        for (uint64_t rest = exponent; rest; rest >>= 1, factor *= factor)
            if (rest & 1) power *= factor;
        return power;
    }
}

template <typename T> IG_INLINE T shift_left(T a, T by) {
    return bits(by) < 8 * sizeof(T) ? bits(a) << by : 0;
}

template <typename T> IG_INLINE T shift_right(T a, T by) {
    return bits(by) < 8 * sizeof(T) ? T(a >> by) : T(a < 0 ? -1 : 0);
}

template <typename T> IG_INLINE T shrink_integer(T x, double lambda, double bias) {
    double rough = x;
    if (!(rough < -lambda || rough > lambda)) return 0;
    double shift = rough < -lambda ? bias : -bias;
    double whole = rough + shift < 0 ? ceil(shift) : floor(shift);
    return uint64_t(x) + (fabs(whole) < 0x1p63 ? int64_t(whole) : 0);
}
