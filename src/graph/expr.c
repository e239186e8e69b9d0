/* The canonical form of symbolic dimensions: sorting, interning, bounds and printing. */
#include "graph/expr.h"

#include <inttypes.h>
#include <string.h>

#include "base/tensor.h"

/* Keeps the work on any one expression bounded, however a model nests its arithmetic. */
enum { LARGEST_EXPRESSION = 2000, DEFAULT_ESTIMATE = 16 };

const ig_expr ig_unknown_expr = {.summary = {{INT64_MIN, INT64_MAX}, 1, false}};

/* ---- Bounds ---- */

static ig_range add_ranges(ig_range a, ig_range b) {
    bool no_floor = a.least == INT64_MIN || b.least == INT64_MIN;
    bool no_ceiling = a.most == INT64_MAX || b.most == INT64_MAX;
    return (ig_range){no_floor ? INT64_MIN : ig_saturating_add(a.least, b.least),
                      no_ceiling ? INT64_MAX : ig_saturating_add(a.most, b.most)};
}

static int64_t multiply_bounds(int64_t a, int64_t b) {
    bool unbounded = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
    if (!unbounded || !a || !b) return ig_saturating_mul(a, b);
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static ig_range multiply_ranges(ig_range a, ig_range b) {
    int64_t corners[] = {multiply_bounds(a.least, b.least), multiply_bounds(a.least, b.most),
                         multiply_bounds(a.most, b.least), multiply_bounds(a.most, b.most)};
    ig_range range = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < IG_COUNT_OF(corners); i++)
        range = (ig_range){ig_min(range.least, corners[i]), ig_max(range.most, corners[i])};
    return range;
}

static int64_t divide_bound(int64_t bound, int64_t divisor) {
    if (bound == INT64_MIN || bound == INT64_MAX) return bound;
    return ig_dim_div(ig_dim_of(bound), ig_dim_of(divisor)).value;
}

static ig_range atom_range(ig_atom_kind kind, ig_range a, ig_range b) {
    switch (kind) {
    case IG_ATOM_MIN: return (ig_range){ig_min(a.least, b.least), ig_min(a.most, b.most)};
    case IG_ATOM_MAX: return (ig_range){ig_max(a.least, b.least), ig_max(a.most, b.most)};
    case IG_ATOM_BROADCAST: return (ig_range){ig_min(a.least, b.least), ig_max(a.most, b.most)};
    default:
        if (b.least == b.most && b.least > 0)
            return (ig_range){divide_bound(a.least, b.least), divide_bound(a.most, b.least)};
        return a.least >= 0 && b.least >= 0 ? (ig_range){0, a.most} : ig_unknown_expr.summary.range;
    }
}

static ig_summary combine(ig_summary a, ig_summary b, ig_range range) {
    return (ig_summary){range, a.size + b.size + 1, a.from_inputs && b.from_inputs};
}

static ig_summary constant_summary(int64_t value) {
    return (ig_summary){{value, value}, 1, true};
}

static ig_summary summarize_terms(const ig_term *terms, int count) {
    ig_summary sum = constant_summary(0);
    for (int i = 0; i < count; i++) {
        ig_summary product = constant_summary(terms[i].coefficient);
        for (int f = 0; f < ig_factor_count(&terms[i]); f++) {
            ig_summary factor = terms[i].factors[f]->summary;
            product = combine(product, factor, multiply_ranges(product.range, factor.range));
        }
        sum = combine(sum, product, add_ranges(sum.range, product.range));
    }
    return sum;
}

ig_summary ig_dim_summary(ig_dim d) {
    ig_summary constant = constant_summary(d.value);
    if (!d.expr) return constant;
    ig_summary summary = d.expr->summary;
    summary.range = add_ranges(summary.range, constant.range);
    return summary;
}

/* ---- Sums ---- */

static int compare_factors(const ig_term *a, const ig_term *b) {
    for (int f = 0; f < IG_MAX_FACTORS; f++) {
        int64_t x = a->factors[f] ? a->factors[f]->id : -1;
        int64_t y = b->factors[f] ? b->factors[f]->id : -1;
        if (x != y) return x < y ? -1 : 1;
    }
    return 0;
}

void ig_sum_add(ig_sum *sum, const ig_term *term) {
    if (!term->coefficient) return;
    int at = 0;
    while (at < sum->count && compare_factors(&sum->terms[at], term) < 0) at++;
    ig_term *here = &sum->terms[at];
    size_t later = (size_t)(sum->count - at);
    if (later && !compare_factors(here, term)) {
        sum->failed |=
            __builtin_add_overflow(here->coefficient, term->coefficient, &here->coefficient);
        if (here->coefficient) return;
        memmove(here, here + 1, (later - 1) * sizeof *here);
        sum->count--;
    } else if (sum->count == (int)IG_COUNT_OF(sum->terms)) {
        sum->failed = true;
    } else {
        memmove(here + 1, here, later * sizeof *here);
        *here = *term;
        sum->count++;
    }
}

ig_sum ig_sum_of(ig_dim d) {
    ig_sum sum = {.symbols = d.expr ? d.expr->symbols : NULL, .failed = ig_dim_is_unknown(d)};
    ig_sum_add(&sum, &(ig_term){.coefficient = d.value});
    for (int i = 0; d.expr && i < d.expr->count; i++) ig_sum_add(&sum, &d.expr->terms[i]);
    return sum;
}

ig_dim ig_sum_finish(const ig_sum *sum) {
    if (sum->failed) return IG_DIM_UNKNOWN;
    bool has_constant = sum->count && !sum->terms[0].factors[0];
    int64_t constant = has_constant ? sum->terms[0].coefficient : 0;
    const ig_term *terms = sum->terms + has_constant;
    int count = sum->count - has_constant;
    if (!count) return ig_dim_of(constant);
    ig_symbols *symbols = sum->symbols;
    size_t bytes = (size_t)count * sizeof *terms;
    ig_expr *expr = ig_map_get(&symbols->interned, terms, bytes);
    if (expr) return (ig_dim){expr, constant};
    ig_summary summary = summarize_terms(terms, count);
    if (count > IG_MAX_TERMS || summary.size > LARGEST_EXPRESSION) return IG_DIM_UNKNOWN;
    expr = IG_NEW(symbols->arena, ig_expr, 1);
    *expr = (ig_expr){symbols, summary, count, ig_duplicate(symbols->arena, terms, bytes)};
    ig_map_put(symbols->arena, &symbols->interned, expr->terms, bytes, expr);
    return (ig_dim){expr, constant};
}

/* ---- Atoms ---- */

static ig_dim dim_of_atom(ig_symbols *symbols, ig_atom *atom) {
    return ig_sum_finish(&(ig_sum){.symbols = symbols, .count = 1, .terms = {{1, {atom}}}});
}

ig_dim ig_make_atom(ig_atom_kind kind, ig_dim a, ig_dim b) {
    ig_symbols *symbols = (a.expr ? a.expr : b.expr)->symbols;
    /* Its size is no multiple of a term's, so atoms and expressions can share one table. */
    struct key {
        int64_t kind;
        ig_dim a, b;
    } key = {kind, a, b};
    ig_atom *atom = ig_map_get(&symbols->interned, &key, sizeof key);
    if (!atom) {
        ig_summary x = ig_dim_summary(a), y = ig_dim_summary(b);
        atom = IG_NEW(symbols->arena, ig_atom, 1);
        *atom = (ig_atom){.kind = kind, .a = a, .b = b, .id = symbols->next_id++};
        atom->summary = combine(x, y, atom_range(kind, x.range, y.range));
        ig_map_put(symbols->arena, &symbols->interned,
                   ig_duplicate(symbols->arena, &key, sizeof key), sizeof key, atom);
    }
    return dim_of_atom(symbols, atom);
}

ig_atom *ig_lone_atom(ig_dim d) {
    if (!d.expr || d.expr->count != 1) return NULL;
    const ig_term *term = d.expr->terms;
    return term->coefficient == 1 && !term->factors[1] ? term->factors[0] : NULL;
}

ig_dim ig_dim_symbol(ig_symbols *symbols, const char *name, bool is_input) {
    ig_atom *atom = IG_NEW(symbols->arena, ig_atom, 1);
    *atom = (ig_atom){.kind = IG_ATOM_SYMBOL,
                      .id = symbols->next_id++,
                      .summary = {{0, IG_MAX_ELEMENTS}, 1, is_input},
                      .name = name,
                      .estimate = DEFAULT_ESTIMATE};
    return dim_of_atom(symbols, atom);
}

static ig_atom *as_symbol(ig_dim d) {
    ig_atom *atom = ig_lone_atom(d);
    return atom && atom->kind == IG_ATOM_SYMBOL && !d.value ? atom : NULL;
}

const char *ig_dim_name(ig_dim d) {
    return as_symbol(d) ? as_symbol(d)->name : NULL;
}

/* ---- Estimates and text ---- */

void ig_dim_set_estimate(ig_dim symbol, int64_t value) {
    if (as_symbol(symbol)) as_symbol(symbol)->estimate = value;
}

static int64_t estimate_atom(const ig_atom *atom) {
    if (atom->kind == IG_ATOM_SYMBOL) return atom->estimate;
    ig_dim a = ig_dim_of(ig_dim_estimate(atom->a)), b = ig_dim_of(ig_dim_estimate(atom->b));
    return ig_dim_apply(atom->kind, a, b).value;
}

int64_t ig_dim_estimate(ig_dim d) {
    if (ig_dim_is_unknown(d)) return DEFAULT_ESTIMATE;
    int64_t sum = d.value;
    for (int i = 0; d.expr && i < d.expr->count; i++) {
        const ig_term *term = &d.expr->terms[i];
        int64_t product = term->coefficient;
        for (int f = 0; f < ig_factor_count(term); f++)
            product = ig_saturating_mul(product, estimate_atom(term->factors[f]));
        sum = ig_saturating_add(sum, product);
    }
    return sum;
}

static const char *atom_text(ig_arena *arena, const ig_atom *atom) {
    static const char *const operations[] = {"div", "min", "max", "broadcast"};
    if (atom->kind == IG_ATOM_SYMBOL)
        return atom->name ? atom->name : ig_format(arena, "?%" PRId64, atom->id);
    return ig_format(arena, "%s(%s,%s)", operations[atom->kind], ig_dim_text(arena, atom->a),
                     ig_dim_text(arena, atom->b));
}

const char *ig_dim_text(ig_arena *arena, ig_dim d) {
    if (ig_dim_is_unknown(d)) return "?";
    if (!d.expr) return ig_format(arena, "%" PRId64, d.value);
    const char *text = "";
    for (int i = 0; i < d.expr->count; i++) {
        const ig_term *term = &d.expr->terms[i];
        text = ig_format(arena, "%s%s", text, i && term->coefficient > 0 ? "+" : "");
        if (term->coefficient != 1)
            text = ig_format(arena, "%s%" PRId64 "*", text, term->coefficient);
        for (int f = 0; f < ig_factor_count(term); f++)
            text =
                ig_format(arena, "%s%s%s", text, f ? "*" : "", atom_text(arena, term->factors[f]));
    }
    return d.value ? ig_format(arena, "%s%+" PRId64, text, d.value) : text;
}
