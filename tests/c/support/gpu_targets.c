/* Compiles tactics for other architectures, and looks in the cubins for spills and wrong code. */
#include "support/gpu_targets.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cuda.h"

/* A record of .nv.info has a format, an attribute and two bytes, which in this format are the size
 * of what follows. For a frame size that is a symbol's number, then the bytes. */
enum { SIZED_FORMAT = 4, FRAME_SIZE_ATTRIBUTE = 0x11, FIRST_WITH_TENSOR_CORES = 75 };

static size_t largest_frame(const unsigned char *records, size_t size) {
    size_t largest = 0;
    for (size_t at = 0; at < size;) {
        const unsigned char *record = records + at;
        at += 4 + (record[0] == SIZED_FORMAT ? record[2] | (size_t)record[3] << 8 : 0);
        uint32_t bytes = 0;
        if (record[1] == FRAME_SIZE_ATTRIBUTE) memcpy(&bytes, record + 8, sizeof bytes);
        if (bytes > largest) largest = bytes;
    }
    return largest;
}

bool uses_tensor_cores(const ig_tactic *tactic) {
    return tactic->least_version >= FIRST_WITH_TENSOR_CORES;
}

size_t local_bytes(ig_bytes cubin) {
    assert_memory_equal(cubin.data, ELFMAG, SELFMAG);
    const Elf64_Ehdr *header = cubin.data;
    const char *bytes = cubin.data;
    const Elf64_Shdr *sections = (const void *)(bytes + header->e_shoff);
    const char *names = bytes + sections[header->e_shstrndx].sh_offset;
    for (int i = 0; i < header->e_shnum; i++) {
        if (strcmp(names + sections[i].sh_name, ".nv.info") != 0) continue;
        return largest_frame((const void *)(bytes + sections[i].sh_offset), sections[i].sh_size);
    }
    fail_msg("the cubin has no .nv.info");
    return 0;
}

tactic_list fitting_tactics(test_layer *layer, const ig_backend *backend) {
    const char *prefix = layer->tactic_prefix ? layer->tactic_prefix : "";
    tactic_list found = {0};
    for (const ig_tactic *const *family = backend->families; *family; family++) {
        for (const ig_tactic *tactic = *family; tactic->name; tactic++) {
            if (tactic->least_version <= backend->version &&
                !strncmp(tactic->name, prefix, strlen(prefix)) &&
                ig_tactic_fits(tactic, layer->node))
                IG_PUSH(&layer->arena, found, tactic);
        }
    }
    return found;
}

/* Notes the source, and says whether it is new and within its tactic's limit. */
static bool is_due(const char *name, const char *source) {
    static ig_arena lasting;
    static ig_map sources_by_name;
    ig_map *sources = ig_map_find(&sources_by_name, name);
    if (!sources) {
        sources = IG_NEW(&lasting, ig_map, 1);
        ig_map_set(&lasting, &sources_by_name, ig_format(&lasting, "%s", name), sources);
    }
    const char *limit = getenv("INGOT_TEST_SOURCES");
    if (limit && *limit && sources->count >= strtoul(limit, NULL, 10)) return false;
    if (ig_map_find(sources, source)) return false;
    ig_map_set(&lasting, sources, ig_format(&lasting, "%s", source), sources);
    return true;
}

/* For cards before sm_70, NVRTC 12 turns `x + (x < 0 ? 3 : 0)` into an unsigned field that starts
 * at the sign and runs off the end, and so is 1. This reads the PTX that line information keeps. */
static void refuse_lost_signs(const char *name, ig_bytes cubin) {
    static const char opcode[] = "bfe.u";
    const char *end = (const char *)cubin.data + cubin.size;
    for (const char *at = cubin.data; (at = memmem(at, (size_t)(end - at), opcode, strlen(opcode)));
         at++) {
        char width[3], start[3], length[3];
        if (sscanf(at, "bfe.u%2[0-9] %*s %*s %2[0-9], %2[0-9];", width, start, length) == 3 &&
            strtol(start, NULL, 10) + strtol(length, NULL, 10) > strtol(width, NULL, 10))
            fail_msg("%s is miscompiled: %.*s", name, (int)strcspn(at, ";"), at);
    }
}

static void compile_tactic(test_layer *layer, const ig_tactic *tactic, const ig_backend *backend) {
    ig_arena *arena = &layer->arena;
    const char *name = ig_format(arena, "%s for %s", tactic->name, backend->target);
    const char *source = tactic->source(tactic, layer->node, backend, arena);
    if (!is_due(name, source)) return;
    ig_compiled compiled;
    ig_status status = backend->calls->compile(backend, &source, 1, 1, arena, &compiled);
    assert_ok(ig_where(status, "%s", name));
    refuse_lost_signs(name, compiled.module);
    size_t spilled = local_bytes(compiled.module);
    if (uses_tensor_cores(tactic) && spilled)
        fail_msg("%s spills %zu bytes\n%s", name, spilled,
                 ig_graph_text(arena, layer->node->graph));
}

void compile_for_targets(test_layer *layer, const char *targets) {
    char *rest = ig_format(&layer->arena, "%s", targets);
    for (const char *target; (target = strtok_r(rest, " ", &rest));) {
        const ig_backend *backend;
        assert_ok(ig_cuda_target(target, &backend));
        tactic_list tactics = fitting_tactics(layer, backend);
        for (size_t i = 0; i < tactics.count; i++)
            if (tactics.items[i]->source) compile_tactic(layer, tactics.items[i], backend);
    }
}
