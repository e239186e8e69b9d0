/* Compiling what a build assumed of its inputs' shapes into the plan's Guard node. */
#include "builder/builder.h"
#include "graph/dim_code.h"
#include "ops/registry.h"

/* Dimensions of one name were given one symbol, so each must equal the first that has it. */
static bool guard_shared_symbols(ig_graph *g, ig_dim_code *code) {
    ig_map seen = {0};
    for (size_t i = 0; i < g->inputs.count; i++) {
        ig_value *input = g->inputs.items[i];
        ig_type *type = &input->fact.type;
        for (int axis = 0; type->kind == IG_TENSOR && axis < type->rank; axis++) {
            ig_dim *dim = &type->dim[axis];
            if (ig_dim_is_const(*dim)) continue;
            ig_value *first = ig_map_get(&seen, dim, sizeof *dim);
            if (!first) {
                ig_map_put(g->arena, &seen, dim, sizeof *dim, input);
                continue;
            }
            if (type->optional || first->fact.type.optional) return false;
            /* Each is at least the other. */
            ig_compile_input_dim(code, g, input, axis);
            if (!ig_compile_dim(code, g, *dim)) return false;
            ig_compile_dim(code, g, *dim);
            ig_compile_input_dim(code, g, input, axis);
        }
    }
    return true;
}

bool ig_add_guard(ig_graph *g) {
    ig_dim_code code = {0};
    if (!guard_shared_symbols(g, &code)) return false;
    for (size_t i = 0; i < g->symbols->guards.count; i++)
        if (!ig_compile_dim(&code, g, g->symbols->guards.items[i]) ||
            !ig_compile_dim(&code, g, ig_dim_of(0)))
            return false;
    if (!code.words.count) return true;
    ig_node *guard =
        ig_add_node(g, NULL, ig_fused_op("Guard"), code.sources.items, (int)code.sources.count, 0);
    ig_set_ints(guard, "code", code.words.items, code.words.count);
    ig_move_node(guard, g->first);
    return true;
}
