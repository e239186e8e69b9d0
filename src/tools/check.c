/* Checking a model: import and inference go on past each node that they refuse. */
#include "tools/check.h"

#include <string.h>

#include "graph/infer.h"
#include "onnx/onnx.h"
#include "tools/handles.h"

static const char *remedy_for(ig_code code) {
    if (code == IG_UNSUPPORTED)
        return "export the model without this, or supply the operator as a plugin (--plugins)";
    if (code == IG_BAD_ARGUMENT) return "correct the options";
    return "the model breaks ONNX's rules here: correct it, or export it again";
}

/* Consumes a failure. */
static ig_status add_problem(ig_arena *arena, ig_remarks *remarks, const char *node,
                             ig_status status) {
    ig_code code = ig_status_code(status);
    if (!status || code == IG_NO_MEMORY) return status;
    const char *message = ig_status_message(status);
    ig_remark remark = {IG_PROBLEM, node, ig_text(arena, message, strlen(message)),
                        remedy_for(code)};
    ig_status_free(status);
    IG_PUSH(arena, *remarks, remark);
    return IG_OK;
}

/* A refused node's outputs stay unknown, so it is not blamed on its readers too. Exporters leave
 * faulty branches that are never taken, so a body's faults do not stop the model. */
static ig_status check_nodes(ig_arena *arena, ig_graph *g, bool is_body, ig_remarks *remarks) {
    for (ig_node *node = g->first; node; node = node->next) {
        size_t before = remarks->count;
        IG_TRY(add_problem(arena, remarks, node->name, ig_infer_node(node)));
        if (is_body && remarks->count > before) {
            remarks->items[before].kind = IG_DORMANT;
            remarks->items[before].remedy = "it is in a subgraph, and matters only if that runs";
        }
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                IG_TRY(check_nodes(arena, node->attrs.items[i].graph, true, remarks));
    }
    return IG_OK;
}

static ig_status find_problems(ig_arena *arena, const char *path, ig_bytes file,
                               ig_remarks *remarks) {
    ig_bytes skeleton;
    ig_blobs *blobs = IG_NEW(arena, ig_blobs, 1);
    ig_import_problems missing = {0}, problems = {0};
    ig_model *model = NULL;
    ig_status status = ig_onnx_split_leniently(arena, file, path, &missing, &skeleton, blobs);
    if (!status) status = ig_onnx_import_leniently(arena, skeleton, blobs, &problems, &model);
    IG_TRY(add_problem(arena, remarks, "", status));
    if (remarks->count) remarks->items[0].remedy = "export or fetch the model's files again";
    for (const ig_import_problem *p = missing.items; p < missing.items + missing.count; p++)
        IG_PUSH(arena, *remarks,
                ((ig_remark){IG_PROBLEM, p->node, p->message,
                             "put the whole file of weights beside the model, under that name"}));
    for (const ig_import_problem *p = problems.items; p < problems.items + problems.count; p++)
        IG_PUSH(arena, *remarks,
                ((ig_remark){IG_PROBLEM, p->node, p->message, remedy_for(p->code)}));
    return model ? check_nodes(arena, model->graph, false, remarks) : IG_OK;
}

static void note_slow_layers(ig_arena *arena, const ig_engine *engine, ig_remarks *remarks) {
    const char *device = ig_engine_property(engine, "device");
    for (size_t i = 0; i < ig_engine_layer_count(engine); i++) {
        const ig_layer *layer = ig_engine_layer(engine, i);
        const char *type = ig_layer_type(layer), *name = ig_layer_name(layer);
        bool is_control = !strcmp(type, "If") || !strcmp(type, "Loop") || !strcmp(type, "Scan");
        if (strcmp(ig_layer_device(layer), device) != 0)
            IG_PUSH(
                arena, *remarks,
                ((ig_remark){IG_ON_HOST, name, ig_format(arena, "%s runs on the host", type),
                             "its tensors are copied; --device=fastest shows if that matters"}));
        else if (!is_control && !strcmp(ig_layer_tactic(layer), "reference"))
            IG_PUSH(arena, *remarks,
                    ((ig_remark){IG_SLOW, name, ig_format(arena, "%s has no fast kernel", type),
                                 "--dumpProfile shows if that matters"}));
    }
}

ig_status ig_check_model(ig_arena *arena, const char *path, const ig_options *options,
                         ig_remarks *remarks) {
    ig_bytes file;
    IG_TRY(ig_map_file(arena, path, &file));
    if (ig_is_engine(file.data, file.size))
        return ig_fail(IG_BAD_ARGUMENT, "%s is an engine, expected a model: inspect it", path);
    IG_TRY(find_problems(arena, path, file, remarks));
    if (ig_count_remarks(remarks, IG_PROBLEM)) return IG_OK;
    ig_engine **engine = ig_engine_slot(arena);
    IG_TRY(add_problem(arena, remarks, "", ig_engine_build_file(path, options, engine)));
    if (*engine) note_slow_layers(arena, *engine, remarks);
    return IG_OK;
}
