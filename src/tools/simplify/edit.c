/* Questions about a document, and edits to it. */
#include "tools/simplify/document.h"

#include <string.h>

#include "base/names.h"

bool ig_doc_is(const ig_doc_node *node, const char *op) {
    return node && !*node->domain && !strcmp(node->op, op);
}

ig_doc_value *ig_doc_input(const ig_doc_node *node, size_t index) {
    return index < node->in.count ? node->in.items[index] : NULL;
}

const ig_tensor *ig_doc_constant_input(const ig_doc_node *node, size_t index) {
    return ig_doc_input(node, index) ? node->in.items[index]->constant : NULL;
}

static ig_doc_attribute *find_attribute(const ig_doc_node *node, const char *name) {
    for (size_t i = 0; i < node->attributes.count; i++)
        if (!strcmp(node->attributes.items[i].name, name)) return &node->attributes.items[i];
    return NULL;
}

ig_attr ig_doc_attribute_of(const ig_document *d, const ig_doc_node *node, const char *name,
                            ig_attr_kind kind) {
    const ig_doc_attribute *found = find_attribute(node, name);
    ig_attr attr = {.ints = {NULL, 0}}, none = attr;
    if (!found) return none;
    ig_status status = ig_read_attribute(d->arena, found->proto, &d->blobs, NULL, &attr);
    bool usable = !status && attr.kind == kind;
    ig_status_free(status);
    attr.name = name;
    return usable ? attr : none;
}

const char *ig_doc_text(const ig_document *d, const ig_doc_node *node, const char *attribute,
                        const char *fallback) {
    const char *text = ig_doc_attribute_of(d, node, attribute, IG_ATTR_STRING).s;
    return text ? text : fallback;
}

ig_type ig_doc_type(const ig_doc_value *value) {
    if (value && value->constant) return ig_type_of(value->constant);
    return value && value->known ? value->known->fact.type : ig_unknown_type();
}

bool ig_doc_is_sound(const ig_doc_node *node) {
    return ig_doc_type(node->out.items[0]).dtype != IG_UNDEFINED;
}

const char *ig_doc_label(const ig_doc_node *node) {
    return *node->name || !node->out.items[0] ? node->name : node->out.items[0]->name;
}

/* ---- Editing ---- */

ig_doc_value *ig_doc_new_value(ig_document *d, const char *name) {
    ig_doc_value *value = IG_NEW(d->arena, ig_doc_value, 1);
    value->name = ig_unique_name(d->arena, &d->names, name);
    value->id = d->values.count;
    IG_PUSH(d->arena, d->values, value);
    return value;
}

ig_doc_value *ig_doc_constant(ig_document *d, const ig_doc_value *like, const ig_tensor *tensor) {
    ig_doc_value *value = ig_doc_new_value(d, like->name);
    value->constant = tensor;
    return value;
}

ig_doc_value *ig_doc_ints(ig_document *d, const ig_doc_value *like, ig_dtype dtype,
                          const int64_t *values, int64_t count) {
    ig_tensor *tensor = ig_new_tensor(d->arena, dtype, 1, &count);
    for (int64_t i = 0; i < count; i++) ig_put_int(tensor, i, values[i]);
    return ig_doc_constant(d, like, tensor);
}

void ig_doc_set_input(ig_document *d, ig_doc_node *node, size_t index, ig_doc_value *value) {
    while (node->in.count <= index) IG_PUSH(d->arena, node->in, NULL);
    node->in.items[index] = value;
    d->changed = true;
}

ig_doc_value *ig_doc_emit(ig_document *d, const char *op, ig_doc_value *a, ig_doc_value *b) {
    ig_doc_node *node = IG_NEW(d->arena, ig_doc_node, 1);
    *node = (ig_doc_node){.name = "", .op = op, .domain = "", .overload = ""};
    ig_doc_set_input(d, node, 0, a);
    if (b) ig_doc_set_input(d, node, 1, b);
    ig_doc_value *result = ig_doc_new_value(d, op);
    result->producer = node;
    IG_PUSH(d->arena, node->out, result);
    IG_PUSH(d->arena, *d->rewritten, node);
    return result;
}

ig_doc_value *ig_doc_cast(ig_document *d, ig_doc_value *value, ig_dtype dtype) {
    ig_doc_value *result = ig_doc_emit(d, "Cast", value, NULL);
    ig_doc_set_attribute(d, result->producer, (ig_attr)IG_INT("to", dtype));
    return result;
}

void ig_doc_set_attribute(ig_document *d, ig_doc_node *node, ig_attr attr) {
    ig_writer field = {.arena = d->arena};
    ig_write_whole_attribute(&field, &attr);
    ig_doc_attribute written = {attr.name,
                                .proto = ig_bytes_field(ig_written(&field), IG_NODE_ATTRIBUTE)};
    ig_doc_attribute *old = find_attribute(node, attr.name);
    if (old)
        *old = written;
    else
        IG_PUSH(d->arena, node->attributes, written);
    d->changed = true;
}

void ig_doc_become(ig_doc_node *node, const char *op, ig_doc_values inputs) {
    node->op = op;
    node->in = inputs;
    node->attributes.count = 0;
}

void ig_doc_report(ig_document *d, ig_remark_kind kind, const char *subject, const char *text,
                   const char *remedy) {
    IG_PUSH(d->arena, *d->remarks, ((ig_remark){kind, subject, text, remedy}));
}

/* ---- Whole graphs ---- */

static void follow_replacements(ig_doc_node *node) {
    for (size_t i = 0; i < node->in.count; i++)
        while (node->in.items[i] && node->in.items[i]->replacement)
            node->in.items[i] = node->in.items[i]->replacement;
}

static void sweep_graph(ig_document *d, ig_doc_graph *g, ig_doc_rule rule) {
    ig_doc_nodes kept = {0};
    for (size_t i = 0; i < g->nodes.count; i++) {
        ig_doc_node *node = g->nodes.items[i];
        follow_replacements(node);
        for (size_t k = 0; k < node->attributes.count; k++)
            if (node->attributes.items[k].graph)
                sweep_graph(d, node->attributes.items[k].graph, rule);
        d->rewritten = &kept;
        if (node->is_refused || rule(d, node))
            IG_PUSH(d->arena, kept, node);
        else
            d->changed = true;
    }
    d->rewritten = NULL;
    g->nodes = kept;
}

void ig_sweep(ig_document *d, ig_doc_rule rule) {
    sweep_graph(d, d->graph, rule);
    ig_tidy(d);
}

static bool is_read(const ig_doc_node *node) {
    for (size_t i = 0; i < node->out.count; i++)
        if (node->out.items[i] && node->out.items[i]->readers) return true;
    return false;
}

static size_t tidy_graph(ig_doc_graph *g) {
    for (size_t i = 0; i < g->outputs.count; i++) {
        g->outputs.items[i].value->readers++;
        g->outputs.items[i].value->is_output = true;
    }
    size_t first = g->nodes.count, nested = 0;
    for (size_t i = g->nodes.count; i-- > 0;) {
        ig_doc_node *node = g->nodes.items[i];
        if (!is_read(node)) continue;
        g->nodes.items[--first] = node;
        follow_replacements(node);
        for (size_t k = 0; k < node->in.count; k++)
            if (node->in.items[k]) node->in.items[k]->readers++;
        for (size_t k = 0; k < node->attributes.count; k++)
            if (node->attributes.items[k].graph)
                nested += tidy_graph(node->attributes.items[k].graph);
    }
    g->nodes.count -= first;
    if (first)
        memmove((void *)g->nodes.items, (void *)(g->nodes.items + first),
                g->nodes.count * sizeof(ig_doc_node *));
    return g->nodes.count + nested;
}

size_t ig_tidy(ig_document *d) {
    for (size_t i = 0; i < d->values.count; i++) {
        d->values.items[i]->readers = 0;
        d->values.items[i]->is_output = false;
    }
    return tidy_graph(d->graph);
}
