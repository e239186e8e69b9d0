/* Arithmetic, comparisons and assumptions on symbolic dimensions. */
#include "base/sizes.h"
#include "graph/expr.h"

static bool both_const(ig_dim a, ig_dim b) {
    return !a.expr && !b.expr;
}

static bool any_unknown(ig_dim a, ig_dim b) {
    return ig_dim_is_unknown(a) || ig_dim_is_unknown(b);
}

static ig_symbols *symbols_of(ig_dim a, ig_dim b) {
    return (a.expr ? a.expr : b.expr)->symbols;
}

/* ---- Sums and products ---- */

ig_dim ig_dim_add(ig_dim a, ig_dim b) {
    if (both_const(a, b)) return ig_dim_of(ig_saturating_add(a.value, b.value));
    if (any_unknown(a, b)) return IG_DIM_UNKNOWN;
    ig_sum sum = ig_sum_of(a), other = ig_sum_of(b);
    sum.symbols = symbols_of(a, b);
    for (int i = 0; i < other.count; i++) ig_sum_add(&sum, &other.terms[i]);
    return ig_sum_finish(&sum);
}

ig_dim ig_dim_sub(ig_dim a, ig_dim b) {
    if (!both_const(a, b)) return ig_dim_add(a, ig_dim_mul(b, ig_dim_of(-1)));
    int64_t difference;
    if (!__builtin_sub_overflow(a.value, b.value, &difference)) return ig_dim_of(difference);
    return ig_dim_of(a.value < 0 ? INT64_MIN : INT64_MAX);
}

static bool multiply_terms(const ig_term *a, const ig_term *b, ig_term *product) {
    int left = ig_factor_count(a), right = ig_factor_count(b);
    if (left + right > IG_MAX_FACTORS) return false;
    for (int i = 0, j = 0; i + j < left + right;) {
        ig_atom **next = &product->factors[i + j];
        bool from_a = j == right || (i < left && a->factors[i]->id <= b->factors[j]->id);
        *next = from_a ? a->factors[i++] : b->factors[j++];
    }
    return !__builtin_mul_overflow(a->coefficient, b->coefficient, &product->coefficient);
}

ig_dim ig_dim_mul(ig_dim a, ig_dim b) {
    if (both_const(a, b)) return ig_dim_of(ig_saturating_mul(a.value, b.value));
    if (any_unknown(a, b)) return IG_DIM_UNKNOWN;
    ig_sum x = ig_sum_of(a), y = ig_sum_of(b), sum = {.symbols = symbols_of(a, b)};
    for (int i = 0; i < x.count; i++) {
        for (int j = 0; j < y.count; j++) {
            ig_term product = {0};
            if (!multiply_terms(&x.terms[i], &y.terms[j], &product)) return IG_DIM_UNKNOWN;
            ig_sum_add(&sum, &product);
        }
    }
    return ig_sum_finish(&sum);
}

ig_dim ig_dim_product(const ig_dim *dims, int count) {
    ig_dim product = ig_dim_of(1);
    for (int i = 0; i < count; i++) product = ig_dim_mul(product, dims[i]);
    return product;
}

/* ---- Division ---- */

static int64_t floor_div(int64_t a, int64_t b) {
    if (b == -1) return ig_saturating_mul(a, -1);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t gcd(int64_t positive, int64_t other) {
    int64_t a = positive, b = other % positive;
    for (b = b < 0 ? -b : b; b;) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* floor(a / divisor), where no term of `a` is a multiple of the divisor. */
static ig_dim divide_remainder(ig_sum a, int64_t divisor) {
    int64_t common = divisor;
    for (int i = 0; i < a.count; i++)
        if (a.terms[i].factors[0]) common = gcd(common, a.terms[i].coefficient);
    ig_sum reduced = {.symbols = a.symbols};
    for (int i = 0; i < a.count; i++) {
        a.terms[i].coefficient = floor_div(a.terms[i].coefficient, common);
        ig_sum_add(&reduced, &a.terms[i]);
    }
    ig_dim top = ig_sum_finish(&reduced), bottom = ig_dim_of(divisor / common);
    if (ig_dim_is_unknown(top)) return top;
    if (!top.expr) return ig_dim_of(floor_div(top.value, bottom.value));
    /* (x / p + c) / q is (x + c p) / (p q), which keeps a chain of strided layers flat. */
    const ig_atom *inner = ig_lone_atom(top);
    int64_t both, shift;
    if (inner && inner->kind == IG_ATOM_DIV && !inner->b.expr && inner->b.value > 0 &&
        !__builtin_mul_overflow(inner->b.value, bottom.value, &both) &&
        !__builtin_mul_overflow(inner->b.value, top.value, &shift))
        return ig_dim_div(ig_dim_add(inner->a, ig_dim_of(shift)), ig_dim_of(both));
    return ig_make_atom(IG_ATOM_DIV, top, bottom);
}

static ig_dim divide_by_positive(ig_dim a, int64_t divisor) {
    ig_sum sum = ig_sum_of((ig_dim){a.expr, 0});
    ig_sum whole = {.symbols = sum.symbols}, rest = whole;
    for (int i = 0; i < sum.count; i++) {
        ig_term *term = &sum.terms[i];
        bool divides = term->coefficient % divisor == 0;
        if (divides) term->coefficient /= divisor;
        ig_sum_add(divides ? &whole : &rest, term);
    }
    int64_t left_over = a.value % divisor;
    ig_sum_add(&whole, &(ig_term){.coefficient = floor_div(a.value, divisor)});
    ig_sum_add(&rest, &(ig_term){.coefficient = left_over < 0 ? left_over + divisor : left_over});
    return ig_dim_add(ig_sum_finish(&whole), divide_remainder(rest, divisor));
}

/* Takes the factors of `divisor` out of `term`; false if it lacks one. */
static bool cancel_factors(ig_term *term, const ig_term *divisor) {
    ig_term left = {.coefficient = term->coefficient};
    int kept = 0, cancelled = 0, wanted = ig_factor_count(divisor);
    for (int f = 0; f < ig_factor_count(term); f++) {
        if (cancelled < wanted && term->factors[f] == divisor->factors[cancelled])
            cancelled++;
        else
            left.factors[kept++] = term->factors[f];
    }
    *term = left;
    return cancelled == wanted;
}

/* Whether `term` is a whole multiple of `divisor`; then it becomes the quotient. */
static bool divide_term(ig_term *term, const ig_term *divisor) {
    if (!cancel_factors(term, divisor) || term->coefficient == INT64_MIN) return false;
    bool exact = term->coefficient % divisor->coefficient == 0;
    term->coefficient /= divisor->coefficient;
    return exact;
}

static const ig_term *leading_term(const ig_sum *sum) {
    const ig_term *leading = &sum->terms[sum->count - 1];
    for (int i = sum->count - 2; i >= 0; i--)
        if (ig_factor_count(&sum->terms[i]) > ig_factor_count(leading)) leading = &sum->terms[i];
    return leading;
}

/* Long division of polynomials; unknown unless it leaves nothing over. */
static ig_dim divide_exactly(ig_dim a, ig_dim b) {
    ig_sum divisor = ig_sum_of(b);
    ig_dim quotient = ig_dim_of(0);
    for (int step = 0; step < IG_MAX_TERMS && a.expr && !ig_dim_is_unknown(a); step++) {
        ig_sum rest = ig_sum_of(a), next = {.symbols = divisor.symbols, .count = 1};
        next.terms[0] = *leading_term(&rest);
        if (!divide_term(&next.terms[0], leading_term(&divisor))) break;
        quotient = ig_dim_add(quotient, ig_sum_finish(&next));
        a = ig_dim_sub(a, ig_dim_mul(ig_sum_finish(&next), b));
    }
    return ig_dim_is(a, 0) ? quotient : IG_DIM_UNKNOWN;
}

static ig_dim divide_by_expression(ig_dim a, ig_dim b) {
    ig_dim quotient = divide_exactly(a, b);
    if (!ig_dim_is_unknown(quotient)) return quotient;
    /* (3 N S) / (2 N) is (3 S) / 2. */
    ig_sum divisor = ig_sum_of(b);
    int64_t coefficient = divisor.terms[0].coefficient;
    if (divisor.count == 1 && coefficient > 1) {
        quotient = divide_exactly(a, divide_by_positive(b, coefficient));
        if (!ig_dim_is_unknown(quotient)) return ig_dim_div(quotient, ig_dim_of(coefficient));
    }
    return ig_make_atom(IG_ATOM_DIV, a, b);
}

ig_dim ig_dim_div(ig_dim a, ig_dim b) {
    if (any_unknown(a, b) || ig_dim_is(b, 0)) return IG_DIM_UNKNOWN;
    if (both_const(a, b)) return ig_dim_of(floor_div(a.value, b.value));
    if (b.expr) return divide_by_expression(a, b);
    return b.value > 0 ? divide_by_positive(a, b.value) : ig_make_atom(IG_ATOM_DIV, a, b);
}

ig_dim ig_dim_ceil_div(ig_dim a, ig_dim b) {
    if (a.expr && !b.expr && b.value > 0)
        return ig_dim_div(ig_dim_add(a, ig_dim_of(b.value - 1)), b);
    ig_dim zero = ig_dim_of(0);
    return ig_dim_sub(zero, ig_dim_div(ig_dim_sub(zero, a), b));
}

/* ---- Comparisons ---- */

/* Whether a >= b for every input. It looks through `depth` levels of min and max. */
static bool no_less(ig_dim a, ig_dim b, int depth) {
    if (any_unknown(a, b)) return false;
    if (a.expr == b.expr) return a.value >= b.value;
    if (ig_dim_summary(a).range.least >= ig_dim_summary(b).range.most) return true;
    if (ig_dim_summary(ig_dim_sub(a, b)).range.least >= 0) return true;
    if (!depth) return false;
    const ig_atom *x = ig_lone_atom(a), *y = ig_lone_atom(b);
    if (x && x->kind == IG_ATOM_MAX) {
        ig_dim bound = ig_dim_sub(b, ig_dim_of(a.value));
        if (no_less(x->a, bound, depth - 1) || no_less(x->b, bound, depth - 1)) return true;
    }
    if (!y || y->kind != IG_ATOM_MIN) return false;
    ig_dim bound = ig_dim_sub(a, ig_dim_of(b.value));
    return no_less(bound, y->a, depth - 1) || no_less(bound, y->b, depth - 1);
}

static bool provably_no_less(ig_dim a, ig_dim b) {
    return no_less(a, b, 2);
}

bool ig_dim_at_least(ig_dim d, int64_t bound) {
    return !ig_dim_is_unknown(d) && ig_dim_summary(d).range.least >= bound;
}

bool ig_dim_at_most(ig_dim d, int64_t bound) {
    return !ig_dim_is_unknown(d) && ig_dim_summary(d).range.most <= bound;
}

bool ig_dim_predates(ig_dim d, int64_t mark) {
    if (ig_dim_is_unknown(d)) return false;
    for (int i = 0; d.expr && i < d.expr->count; i++) {
        const ig_term *term = &d.expr->terms[i];
        for (int f = 0; f < ig_factor_count(term); f++) {
            const ig_atom *atom = term->factors[f];
            if (atom->id < mark) continue;
            if (atom->kind == IG_ATOM_SYMBOL) return false;
            if (!ig_dim_predates(atom->a, mark) || !ig_dim_predates(atom->b, mark)) return false;
        }
    }
    return true;
}

/* An arbitrary order that is the same in every build, for operations that commute. */
static bool comes_first(ig_dim a, ig_dim b) {
    if (!a.expr || !b.expr) return !a.expr;
    if (a.expr->summary.size != b.expr->summary.size)
        return a.expr->summary.size < b.expr->summary.size;
    return a.expr->terms[0].factors[0]->id <= b.expr->terms[0].factors[0]->id;
}

static ig_dim commuting_atom(ig_atom_kind kind, ig_dim a, ig_dim b) {
    if (any_unknown(a, b)) return IG_DIM_UNKNOWN;
    return comes_first(a, b) ? ig_make_atom(kind, a, b) : ig_make_atom(kind, b, a);
}

ig_dim ig_dim_min(ig_dim a, ig_dim b) {
    if (provably_no_less(a, b)) return b;
    return provably_no_less(b, a) ? a : commuting_atom(IG_ATOM_MIN, a, b);
}

ig_dim ig_dim_max(ig_dim a, ig_dim b) {
    if (provably_no_less(a, b)) return a;
    return provably_no_less(b, a) ? b : commuting_atom(IG_ATOM_MAX, a, b);
}

/* Whether broadcasting `whole` with `part` always gives `whole`, where it is valid at all. */
static bool absorbs(ig_dim whole, ig_dim part) {
    if (ig_dim_is(part, 1) || ig_dim_same(whole, part)) return true;
    if (ig_dim_at_least(whole, 2) || ig_dim_is(whole, 0)) return true;
    const ig_atom *joined = whole.value ? NULL : ig_lone_atom(whole);
    if (joined && joined->kind == IG_ATOM_BROADCAST &&
        (absorbs(joined->a, part) || absorbs(joined->b, part)))
        return true;
    /* A table sliced to a length: min(512, length) is 1 wherever the length is. */
    const ig_atom *cut = part.value ? NULL : ig_lone_atom(part);
    return cut && cut->kind == IG_ATOM_MIN && ig_dim_at_least(cut->a, 1) &&
           ig_dim_same(cut->b, whole);
}

ig_dim ig_dim_broadcast(ig_dim a, ig_dim b) {
    if (!a.expr && a.value != 1) return a;
    if (!b.expr && b.value != 1) return b;
    if (absorbs(a, b)) return absorbs(b, a) ? ig_dim_simpler(a, b) : a;
    return absorbs(b, a) ? b : commuting_atom(IG_ATOM_BROADCAST, a, b);
}

ig_dim ig_dim_simpler(ig_dim a, ig_dim b) {
    if (any_unknown(a, b)) return ig_dim_is_unknown(a) ? b : a;
    bool a_is_early = ig_dim_summary(a).from_inputs, b_is_early = ig_dim_summary(b).from_inputs;
    if (a_is_early != b_is_early) return a_is_early ? a : b;
    return comes_first(a, b) ? a : b;
}

ig_dim ig_dim_apply(ig_atom_kind kind, ig_dim a, ig_dim b) {
    switch (kind) {
    case IG_ATOM_DIV: return ig_dim_div(a, b);
    case IG_ATOM_MIN: return ig_dim_min(a, b);
    case IG_ATOM_MAX: return ig_dim_max(a, b);
    default: return ig_dim_broadcast(a, b);
    }
}

/* ---- Assumptions ---- */

static bool can_guard(const ig_symbols *symbols, ig_dim excess) {
    if (ig_dim_at_least(excess, 0)) return true;
    return symbols && symbols->may_assume && ig_dim_summary(excess).from_inputs &&
           !ig_dim_at_most(excess, -1);
}

static void add_guard(ig_symbols *symbols, ig_dim excess) {
    if (ig_dim_at_least(excess, 0)) return;
    for (size_t i = 0; i < symbols->guards.count; i++) {
        ig_dim *guard = &symbols->guards.items[i];
        if (guard->expr != excess.expr) continue;
        guard->value = ig_min(guard->value, excess.value);
        return;
    }
    IG_PUSH(symbols->arena, symbols->guards, excess);
}

bool ig_assume_at_least(ig_symbols *symbols, ig_dim d, int64_t bound) {
    if (ig_dim_at_least(d, bound)) return true;
    ig_dim excess = ig_dim_sub(d, ig_dim_of(bound));
    if (!can_guard(symbols, excess)) return false;
    add_guard(symbols, excess);
    return true;
}

bool ig_assume_equal(ig_symbols *symbols, ig_dim a, ig_dim b) {
    ig_dim over = ig_dim_sub(a, b), under = ig_dim_sub(b, a);
    if (!can_guard(symbols, over) || !can_guard(symbols, under)) return false;
    add_guard(symbols, over);
    add_guard(symbols, under);
    return true;
}
