/* Inlines the functions that a model defines. */
#include "onnx/import.h"

#include <string.h>

struct ig_function {
    ig_bytes proto;
    ig_protos nodes; /* sorted on the first call */
    bool sorted;
};

static const char *function_key(ig_arena *arena, const char *domain, const char *name,
                                const char *overload) {
    return ig_format(arena, "%zu:%s%zu:%s%s", strlen(domain), domain, strlen(name), name, overload);
}

void ig_index_functions(ig_importer *importer, ig_bytes model) {
    ig_arena *arena = importer->arena;
    for (ig_field field = ig_fields(model, IG_MODEL_FUNCTION); ig_next_field(&field);) {
        ig_function *function = IG_NEW(arena, ig_function, 1);
        function->proto = field.bytes;
        const char *key =
            function_key(arena, ig_read_domain(arena, field.bytes, IG_FUNCTION_DOMAIN),
                         ig_text_field(arena, field.bytes, IG_FUNCTION_NAME),
                         ig_text_field(arena, field.bytes, IG_FUNCTION_OVERLOAD));
        ig_map_set(arena, &importer->functions, key, function);
    }
}

ig_function *ig_find_function(ig_importer *importer, const ig_source_node *node) {
    return ig_map_find(&importer->functions,
                       function_key(importer->arena, node->domain, node->op, node->overload));
}

bool ig_resolve_argument(const ig_scope *scope, ig_bytes attribute, ig_argument *argument) {
    ig_bytes reference = ig_bytes_field(attribute, IG_ATTRIBUTE_REFERENCE);
    *argument = (ig_argument){attribute, scope};
    if (!reference.size || !scope->call) return true;
    const ig_argument *passed = ig_map_get(&scope->call->arguments, reference.data, reference.size);
    if (passed) *argument = *passed;
    return passed != NULL;
}

static void pass_argument(ig_arena *arena, ig_function_call *call, ig_bytes attribute,
                          ig_argument argument) {
    ig_bytes name = ig_bytes_field(attribute, IG_ATTRIBUTE_NAME);
    ig_map_put(arena, &call->arguments, name.data, name.size,
               ig_duplicate(arena, &argument, sizeof argument));
}

/* The defaults go in first, for the caller's attributes to replace. */
static void pass_attributes(const ig_scope *caller, const ig_scope *callee, ig_bytes function,
                            ig_bytes node, ig_function_call *call) {
    ig_arena *arena = caller->importer->arena;
    for (ig_field field = ig_fields(function, IG_FUNCTION_DEFAULT); ig_next_field(&field);)
        pass_argument(arena, call, field.bytes, (ig_argument){field.bytes, callee});
    for (ig_field field = ig_fields(node, IG_NODE_ATTRIBUTE); ig_next_field(&field);) {
        ig_argument argument;
        if (ig_resolve_argument(caller, field.bytes, &argument))
            pass_argument(arena, call, field.bytes, argument);
    }
}

static ig_status pass_inputs(ig_scope *callee, ig_bytes function, const ig_values *inputs) {
    size_t count = 0;
    for (ig_field name = ig_fields(function, IG_FUNCTION_INPUT); ig_next_field(&name); count++)
        ig_bind(callee, name.bytes, count < inputs->count ? inputs->items[count] : NULL);
    if (inputs->count <= count) return IG_OK;
    return IG_INVALID("it has %zu inputs, but the function takes %zu", inputs->count, count);
}

/* The values that the call made, which start at `first_id`, take the caller's names. */
static ig_status return_outputs(ig_scope *caller, const ig_scope *callee, ig_bytes function,
                                const ig_protos *outputs, int first_id) {
    ig_field result = ig_fields(function, IG_FUNCTION_OUTPUT);
    for (size_t i = 0; i < outputs->count; i++) {
        if (!ig_next_field(&result))
            return IG_INVALID("it has %zu outputs, but the function gives %zu", outputs->count, i);
        if (!outputs->items[i].size) continue;
        ig_value *value;
        IG_TRY(ig_resolve(callee, result.bytes, &value));
        ig_bytes name = outputs->items[i];
        if (value && value->id >= first_id)
            value->name = ig_text(caller->importer->arena, name.data, name.size);
        ig_bind(caller, name, value);
    }
    return IG_OK;
}

ig_status ig_inline_call(ig_scope *caller, ig_function *function, const ig_source_node *node) {
    ig_importer *importer = caller->importer;
    if (!function->sorted)
        IG_TRY(ig_sort_nodes(importer->arena, function->proto, IG_FUNCTION_NODE, &function->nodes));
    function->sorted = true;

    ig_function_call call = {.name = node->name};
    ig_scope callee = {.importer = importer, .frame = caller->frame, .call = &call};
    callee.opset =
        ig_read_opset(importer->arena, function->proto, IG_FUNCTION_OPSET, importer->opset);
    pass_attributes(caller, &callee, function->proto, node->proto, &call);
    IG_TRY(pass_inputs(&callee, function->proto, &node->inputs));
    IG_TRY(ig_descend(importer));
    int first_id = caller->frame->graph->value_count;
    importer->inlining++;
    IG_TRY(ig_import_nodes(&callee, &function->nodes));
    importer->inlining--;
    importer->depth--;
    return return_outputs(caller, &callee, function->proto, &node->outputs, first_id);
}
