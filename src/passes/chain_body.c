/* Copying nodes into the body of a Chain. */
#include "ops/fused/chain.h"
#include "passes/chains.h"

/* A value of the graph, and what stands for it in the body. */
typedef struct twin {
    const ig_value *outer;
    ig_value *inner;
    bool is_setting;
} twin;

typedef struct copier {
    ig_node *chain;
    ig_graph *body;
    IG_LIST(twin) twins;
    int settings;
} copier;

const ig_link *ig_find_link(const ig_links *links, const ig_node *node) {
    for (int i = 0; i < links->count; i++)
        if (links->at[i].node == node) return &links->at[i];
    return NULL;
}

static ig_value *bring_in(copier *c, ig_value *outer, bool is_setting) {
    if (is_setting && outer->fact.constant)
        return ig_add_constant(c->body, outer->name, outer->fact.constant);
    int port = is_setting ? c->settings++ : (int)c->body->inputs.count;
    if (!is_setting) ig_add_input(c->body, NULL, ig_unknown_type());
    ig_set_input(c->chain, port, outer);
    ig_value *inner = c->body->inputs.items[port];
    inner->name = outer->name;
    inner->fact.type = outer->fact.type;
    return inner;
}

static ig_value *inner_value(copier *c, ig_value *outer, bool is_setting) {
    if (!outer) return NULL;
    for (size_t i = 0; i < c->twins.count; i++)
        if (c->twins.items[i].outer == outer && c->twins.items[i].is_setting == is_setting)
            return c->twins.items[i].inner;
    twin added = {outer, bring_in(c, outer, is_setting), is_setting};
    IG_PUSH(c->body->arena, c->twins, added);
    return added.inner;
}

static ig_node *copy_node(copier *c, const ig_node *node) {
    ig_node *copy = ig_add_node(c->body, NULL, node->op, NULL, 0, node->out_count);
    copy->name = node->name;
    ig_merge_origins(copy, node);
    ig_copy_attrs(copy, node);
    for (int i = 0; i < node->in_count; i++)
        ig_set_input(copy, i, inner_value(c, node->in[i], ig_reads_value(node->op, i)));
    for (int i = 0; i < node->out_count; i++) {
        copy->out[i]->name = node->out[i]->name;
        copy->out[i]->fact.type = node->out[i]->fact.type;
        IG_PUSH(c->body->arena, c->twins, ((twin){node->out[i], copy->out[i], false}));
    }
    return copy;
}

ig_value *ig_patch_chain(ig_patch *p, const ig_links *links) {
    copier c = {.chain = ig_patch_node(p, "ingot.Chain", NULL, 0),
                .body = ig_new_graph(p->graph->arena, p->graph->symbols)};
    for (int i = 0; i < IG_CHAIN_SETTINGS; i++) {
        ig_add_input(c.body, NULL, ig_unknown_type());
        ig_set_input(c.chain, i, NULL);
    }
    for (int i = links->count - 1; i > 0; i--) copy_node(&c, links->at[i].node);
    ig_add_output(c.body, "result", copy_node(&c, links->at[0].node)->out[0]);
    ig_set_attr(c.chain, (ig_attr){.name = "body", .kind = IG_ATTR_GRAPH, .graph = c.body});
    return ig_patch_infer(p, c.chain);
}
