/* Compiling the kernels of layers for a device, each distinct source once. */
#include "builder/builder.h"

static ig_status compile_unknown(const ig_build *build, ig_arena *scratch, ig_kernels *kernels,
                                 size_t count, ig_map *known, ig_arena *arena) {
    const ig_backend *backend = build->backend;
    const char **sources = IG_NEW(scratch, const char *, count);
    ig_compiled *results = IG_NEW(scratch, ig_compiled, count);
    size_t fresh = 0;
    for (ig_kernels *k = kernels; k < kernels + count; k++) {
        if (!k->tactic->source) continue;
        const char *source = k->tactic->source(k->tactic, k->node, backend, scratch);
        k->compiled = ig_map_find(known, source);
        if (k->compiled) continue;
        sources[fresh] = source;
        k->compiled = &results[fresh];
        ig_map_set(scratch, known, source, &results[fresh++]);
    }
    if (!fresh) return IG_OK;
    ig_log(&build->log, IG_LOG_VERBOSE, "Compiling %zu distinct kernel sources for %s", fresh,
           backend->target);
    return backend->calls->compile(backend, sources, fresh, build->threads, arena, results);
}

ig_status ig_compile_kernels(const ig_build *build, ig_arena *scratch, ig_kernels *kernels,
                             size_t count, ig_arena *arena) {
    return compile_unknown(build, scratch, kernels, count, &(ig_map){0}, arena);
}

ig_status ig_compile_layers(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes,
                            ig_map *known, ig_arena *arena) {
    ig_kernels *kernels = IG_NEW(scratch, ig_kernels, nodes->count);
    size_t count = 0;
    for (size_t i = 0; i < nodes->count; i++) {
        const ig_node *node = nodes->items[i];
        const ig_tactic *tactic =
            node->tactic ? ig_find_tactic(build->backend, node->tactic) : NULL;
        if (tactic) kernels[count++] = (ig_kernels){.node = node, .tactic = tactic};
    }
    IG_TRY(ig_report_progress(build, "compile", 0, 1));
    IG_TRY(compile_unknown(build, scratch, kernels, count, known, arena));
    for (size_t i = 0, next = 0; next < count; i++) {
        ig_node *node = nodes->items[i];
        if (node != kernels[next].node) continue;
        const ig_compiled *compiled = kernels[next++].compiled;
        if (!compiled) continue;
        node->code = compiled->module;
        node->entry = compiled->entry;
    }
    return ig_report_progress(build, "compile", 1, 1);
}
