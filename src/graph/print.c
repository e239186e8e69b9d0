/* A graph as text. */
#include "graph/op.h"

#include <inttypes.h>

typedef struct printer {
    ig_arena *arena;
    IG_LIST(char) text;
} printer;

static void put(printer *p, const char *text) {
    for (; *text; text++) IG_PUSH(p->arena, p->text, *text);
}

static void put_value(printer *p, const ig_value *value, bool typed) {
    put(p, value ? ig_format(p->arena, "%%%d", value->id) : "-");
    if (value && (typed || value->fact.constant))
        put(p, ig_format(p->arena, ":%s", ig_type_text(p->arena, &value->fact.type)));
}

static void put_values(printer *p, ig_value *const *values, size_t count, bool typed) {
    for (size_t i = 0; i < count; i++) {
        put(p, i ? ", " : "");
        put_value(p, values[i], typed);
    }
}

static void put_attr(printer *p, const ig_attr *attr) {
    enum { LONGEST_LIST = 12 };
    put(p, ig_format(p->arena, " %s=", attr->name));
    if (attr->kind == IG_ATTR_INT) {
        put(p, ig_format(p->arena, "%" PRId64, attr->i));
    } else if (attr->kind == IG_ATTR_FLOAT) {
        put(p, ig_format(p->arena, "%g", attr->f));
    } else if (attr->kind == IG_ATTR_STRING) {
        put(p, attr->s);
    } else if (attr->kind == IG_ATTR_INTS && attr->ints.count <= LONGEST_LIST) {
        put(p, ig_dims_text((int)attr->ints.count, attr->ints.items).text);
    } else {
        put(p, "...");
    }
}

static void put_graph(printer *p, const ig_graph *g, int indent) {
    put(p, ig_format(p->arena, "%*sinputs ", indent, ""));
    put_values(p, g->inputs.items, g->inputs.count, true);
    put(p, "\n");
    for (const ig_node *node = g->first; node; node = node->next) {
        put(p, ig_format(p->arena, "%*s", indent, ""));
        put_values(p, node->out, (size_t)node->out_count, true);
        put(p, ig_format(p->arena, " = %s(", node->op->name));
        put_values(p, node->in, (size_t)node->in_count, false);
        put(p, ")");
        for (size_t i = 0; i < node->attrs.count; i++) put_attr(p, &node->attrs.items[i]);
        put(p, ig_format(p->arena, "  # %s\n", node->name));
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                put_graph(p, node->attrs.items[i].graph, indent + 4);
    }
    put(p, ig_format(p->arena, "%*soutputs", indent, ""));
    for (size_t i = 0; i < g->outputs.count; i++) {
        put(p, i ? ", " : " ");
        put_value(p, g->outputs.items[i].value, false);
    }
    put(p, "\n");
}

const char *ig_graph_text(ig_arena *arena, const ig_graph *g) {
    printer p = {.arena = arena};
    put_graph(&p, g, 0);
    return ig_text(arena, p.text.items, p.text.count);
}
