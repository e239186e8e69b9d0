/* Small graphs from text. */
#include "support/sketch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/registry.h"
#include "support/check.h"

enum { MAX_WORDS = 16 };

typedef struct sketch {
    ig_graph *graph;
    ig_value *named[128];
} sketch;

static ig_tensor *draw(ig_arena *arena, const ig_tensor *shape, int seed) {
    ig_tensor *t = ig_new_tensor(arena, shape->dtype, shape->rank, shape->dim);
    for (int64_t i = 0; i < ig_count(t); i++) {
        double x = sin((double)(i * i % 1009 + 7 * i + 100 * (int64_t)seed));
        ig_put(t, i, ig_is_float(t->dtype) ? x : floor(2 * x + 2));
    }
    return t;
}

static ig_dtype dtype_named(const char *name) {
    if (!strcmp(name, "float")) return IG_FLOAT32;
    if (!strcmp(name, "half")) return IG_FLOAT16;
    if (!strcmp(name, "bfloat")) return IG_BFLOAT16;
    if (!strcmp(name, "bool")) return IG_BOOL;
    return strcmp(name, "long") ? IG_UNDEFINED : IG_INT64;
}

/* Lists of words end with NULL. */
static ig_tensor read_shape(char **words) {
    ig_tensor shape = {.dtype = dtype_named(*words++)};
    for (; *words && strcmp(*words, "of") != 0; words++)
        shape.dim[shape.rank++] = strtoll(*words, NULL, 10);
    return shape;
}

static ig_value *add_constant(ig_graph *g, char **words) {
    ig_tensor shape = read_shape(words), *t = draw(g->arena, &shape, g->value_count);
    char **rest = words + 1 + shape.rank;
    for (int64_t i = 0; *rest && i < ig_count(t); i++) ig_put(t, i, strtod(rest[1], NULL));
    return ig_add_constant(g, NULL, t);
}

static int read_ints(char **words, int64_t *items) {
    int count = 0;
    for (; words[count]; count++) items[count] = strtoll(words[count], NULL, 10);
    return count;
}

static void cut(char *text, const char *separators, char **words) {
    char *rest;
    for (int i = 0; (words[i] = strtok_r(i ? NULL : text, separators, &rest)); i++)
        assert_true(i + 1 < MAX_WORDS);
}

static void add_attribute(ig_node *node, char *text) {
    char *words[MAX_WORDS];
    int64_t items[MAX_WORDS] = {0};
    cut(text, "=,", words);
    int count = read_ints(words + 1, items);
    if (count > 1)
        ig_set_ints(node, words[0], items, (size_t)count);
    else
        ig_set_int(node, words[0], dtype_named(words[1]) ? dtype_named(words[1]) : items[0]);
}

static ig_value *add_node(sketch *s, const char *name, char **words) {
    const ig_op *op = ig_onnx_op(*words++);
    assert_non_null(op);
    ig_node *node = ig_add_node(s->graph, NULL, op, NULL, 0, 1);
    node->out[0]->name = name;
    for (; *words; words++) {
        if (strchr(*words, '='))
            add_attribute(node, *words);
        else
            ig_set_input(node, node->in_count, s->named[(int)**words]);
    }
    return node->out[0];
}

static ig_value *define(sketch *s, const char *name, char **words) {
    int64_t items[MAX_WORDS];
    if (!strcmp(*words, "const")) return add_constant(s->graph, words + 1);
    if (!strcmp(*words, "ints")) return ig_add_ints(s->graph, items, read_ints(words + 1, items));
    if (!dtype_named(*words)) return add_node(s, name, words);
    ig_tensor shape = read_shape(words);
    return ig_add_input(s->graph, name, ig_type_of(&shape));
}

ig_graph *sketch_graph(ig_arena *arena, const ig_graph *parent, const char *text) {
    sketch s = {.graph = ig_new_graph(arena, parent ? parent->symbols : NULL)};
    char *rest, *words[MAX_WORDS];
    for (char *statement = strtok_r(ig_text(arena, text, strlen(text)), ";", &rest); statement;
         statement = strtok_r(NULL, ";", &rest)) {
        cut(statement, " ", words);
        if (!words[0]) continue;
        if (!strcmp(words[0], "return"))
            ig_add_output(s.graph, words[1], s.named[(int)*words[1]]);
        else
            s.named[(int)*words[0]] = define(&s, words[0], words + 2);
    }
    return s.graph;
}

ig_tensor **sketch_inputs(ig_arena *arena, const ig_graph *g) {
    ig_tensor **inputs = IG_NEW(arena, ig_tensor *, g->inputs.count);
    for (size_t i = 0; i < g->inputs.count; i++) {
        ig_tensor shape;
        assert_true(ig_type_is_static(&g->inputs.items[i]->fact.type, &shape));
        inputs[i] = draw(arena, &shape, -1 - (int)i);
    }
    return inputs;
}
