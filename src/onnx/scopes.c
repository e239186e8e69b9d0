/* Looks names up through nested scopes, and closes subgraphs over what they read. */
#include "onnx/import.h"

typedef struct binding {
    ig_value *value;
    const ig_frame *frame;
    bool missing;
} binding;

static void put_binding(ig_scope *scope, ig_bytes name, binding bound) {
    ig_arena *arena = scope->importer->arena;
    if (!name.size) return;
    ig_map_put(arena, &scope->names, name.data, name.size,
               ig_duplicate(arena, &bound, sizeof bound));
}

void ig_bind(ig_scope *scope, ig_bytes name, ig_value *value) {
    put_binding(scope, name, (binding){.value = value, .frame = scope->frame});
}

void ig_bind_missing(ig_scope *scope, ig_bytes name) {
    put_binding(scope, name, (binding){.missing = true});
}

bool ig_is_bound(const ig_scope *scope, ig_bytes name) {
    return ig_map_get(&scope->names, name.data, name.size) != NULL;
}

static ig_value *find_by_id(const ig_map *map, const ig_value *key) {
    return ig_map_get(map, &key->id, sizeof key->id);
}

static void put_by_id(ig_arena *arena, ig_map *map, const ig_value *key, ig_value *value) {
    ig_map_put(arena, map, &key->id, sizeof key->id, value);
}

/* The subgraph's own value for `outer`, a value of its parent. */
static ig_value *stand_in(ig_frame *frame, ig_value *outer) {
    ig_graph *g = frame->graph;
    ig_value *inner = find_by_id(&frame->stand_ins, outer);
    if (inner) return inner;
    if (outer->fact.constant) {
        inner = ig_add_constant(g, outer->name, outer->fact.constant);
    } else {
        inner = ig_new_value(g, outer->name);
        if (!find_by_id(&frame->captures->seen, outer)) {
            put_by_id(g->arena, &frame->captures->seen, outer, outer);
            IG_PUSH(g->arena, frame->captures->values, outer);
        }
    }
    put_by_id(g->arena, &frame->stand_ins, outer, inner);
    return inner;
}

static ig_value *bring_into(ig_frame *frame, const binding *bound) {
    if (frame == bound->frame) return bound->value;
    return stand_in(frame, bring_into(frame->parent, bound));
}

ig_status ig_resolve(const ig_scope *scope, ig_bytes name, ig_value **value) {
    *value = NULL;
    if (!name.size) return IG_OK;
    const binding *bound = NULL;
    for (const ig_scope *s = scope; s && !bound; s = s->parent)
        bound = ig_map_get(&s->names, name.data, name.size);
    if (bound && !bound->missing) {
        if (bound->value) *value = bring_into(scope->frame, bound);
        return IG_OK;
    }
    const char *text = ig_text(scope->importer->arena, name.data, name.size);
    if (bound)
        return ig_fail(IG_UNSUPPORTED, "'%s' is an output for training, which is not supported",
                       text);
    return IG_INVALID("'%s' is not an input, an initializer or the output of any node", text);
}

void ig_close_frame(ig_frame *frame) {
    const ig_values *captured = &frame->captures->values;
    for (size_t i = 0; i < captured->count; i++) {
        ig_value *input = stand_in(frame, captured->items[i]);
        IG_PUSH(frame->graph->arena, frame->graph->inputs, input);
    }
}
