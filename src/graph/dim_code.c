/* Size expressions as programs for a stack machine. */
#include "graph/dim_code.h"

#include "graph/expr.h"

/* The words below these are the operations of ig_atom_kind. All are stored in plans. */
enum {
    CONSTANT = IG_ATOM_SYMBOL, /* followed by its value */
    DIMENSION,                 /* followed by a source and an axis */
    ADD,
    MULTIPLY,
    RESULT
};

enum { STACK_DEPTH = 64 };

typedef struct compiler {
    ig_dim_code *code;
    const ig_graph *graph;
} compiler;

static void emit(const compiler *c, int64_t word) {
    IG_PUSH(c->graph->arena, c->code->words, word);
}

static void emit_constant(const compiler *c, int64_t value) {
    emit(c, CONSTANT);
    emit(c, value);
}

static void emit_dimension(const compiler *c, ig_value *input, int axis) {
    size_t source = 0;
    while (source < c->code->sources.count && c->code->sources.items[source] != input) source++;
    if (source == c->code->sources.count) IG_PUSH(c->graph->arena, c->code->sources, input);
    emit(c, DIMENSION);
    emit(c, (int64_t)source);
    emit(c, axis);
}

/* Emits a dimension of one of the graph's inputs that is this atom plus a constant. */
static bool emit_from_input(const compiler *c, const ig_atom *atom) {
    for (size_t i = 0; i < c->graph->inputs.count; i++) {
        ig_value *input = c->graph->inputs.items[i];
        const ig_type *type = &input->fact.type;
        if (type->kind != IG_TENSOR || type->optional) continue;
        for (int axis = 0; axis < type->rank; axis++) {
            if (ig_lone_atom(type->dim[axis]) != atom) continue;
            emit_dimension(c, input, axis);
            emit_constant(c, ig_saturating_mul(type->dim[axis].value, -1));
            emit(c, ADD);
            return true;
        }
    }
    return false;
}

static bool emit_dim(const compiler *c, ig_dim d, int depth);

static bool emit_atom(const compiler *c, const ig_atom *atom, int depth) {
    if (emit_from_input(c, atom)) return true;
    if (atom->kind == IG_ATOM_SYMBOL) return false;
    if (!emit_dim(c, atom->a, depth) || !emit_dim(c, atom->b, depth + 1)) return false;
    emit(c, atom->kind);
    return true;
}

/* `depth` is how many values already lie on the stack. */
static bool emit_dim(const compiler *c, ig_dim d, int depth) {
    if (ig_dim_is_unknown(d) || depth + 4 > STACK_DEPTH) return false;
    emit_constant(c, d.value);
    for (int i = 0; d.expr && i < d.expr->count; i++) {
        const ig_term *term = &d.expr->terms[i];
        emit_constant(c, term->coefficient);
        for (int f = 0; f < ig_factor_count(term); f++) {
            if (!emit_atom(c, term->factors[f], depth + 2)) return false;
            emit(c, MULTIPLY);
        }
        emit(c, ADD);
    }
    return true;
}

bool ig_compile_dim(ig_dim_code *code, const ig_graph *g, ig_dim d) {
    compiler c = {code, g};
    size_t words = code->words.count, sources = code->sources.count;
    if (emit_dim(&c, d, 0)) {
        emit(&c, RESULT);
        return true;
    }
    code->words.count = words;
    code->sources.count = sources;
    return false;
}

void ig_compile_input_dim(ig_dim_code *code, const ig_graph *g, ig_value *input, int axis) {
    compiler c = {code, g};
    emit_dimension(&c, input, axis);
    emit(&c, RESULT);
}

static ig_dim apply(int64_t word, ig_dim a, ig_dim b) {
    if (word == ADD) return ig_dim_add(a, b);
    if (word == MULTIPLY) return ig_dim_mul(a, b);
    return ig_dim_apply((ig_atom_kind)word, a, b);
}

static bool read_dimension(const int64_t *operands, const ig_type *const *sources, int count,
                           ig_dim *dim) {
    int64_t source = operands[0], axis = operands[1];
    if (source < 0 || source >= count || !sources[source] || axis < 0) return false;
    const ig_type *type = sources[source];
    if (type->rank != IG_UNKNOWN_RANK && axis >= type->rank) return false;
    *dim = type->rank == IG_UNKNOWN_RANK ? IG_DIM_UNKNOWN : type->dim[axis];
    return true;
}

ig_status ig_evaluate_dims(ig_ints words, const ig_type *const *sources, int source_count,
                           ig_dim *results, size_t capacity, size_t *count) {
    ig_dim stack[STACK_DEPTH];
    size_t depth = 0, at = 0;
    bool valid = true;
    for (*count = 0; valid && at < words.count;) {
        int64_t word = words.items[at++];
        size_t left = words.count - at;
        if (word == CONSTANT) {
            valid = left >= 1 && depth < STACK_DEPTH;
            if (valid) stack[depth++] = ig_dim_of(words.items[at++]);
        } else if (word == DIMENSION) {
            valid = left >= 2 && depth < STACK_DEPTH &&
                    read_dimension(words.items + at, sources, source_count, &stack[depth++]);
            at += 2;
        } else if (word == RESULT) {
            valid = depth == 1 && *count < capacity;
            if (valid) results[(*count)++] = stack[--depth];
        } else {
            valid = word >= 0 && word < RESULT && depth >= 2;
            if (valid) stack[depth - 2] = apply(word, stack[depth - 2], stack[depth - 1]);
            depth--;
        }
    }
    return valid && !depth ? IG_OK : ig_fail(IG_BAD_MODEL, "a size expression is malformed");
}
