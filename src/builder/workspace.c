/* Finding the tactics that need more scratch memory than the settings allow. */
#include "builder/trial.h"

typedef struct pairing {
    const ig_node *node;
    const ig_tactic *tactic;
} pairing;

typedef struct survey {
    const ig_build *build;
    ig_arena *arena, layer_arena;
    ig_map hungry; /* by pairing: the bytes that it needs */
} survey;

size_t ig_excess_scratch(const ig_map *hungry, const ig_node *node, const ig_tactic *tactic) {
    const size_t *bytes = ig_map_get(hungry, &(pairing){node, tactic}, sizeof(pairing));
    return bytes ? *bytes : 0;
}

static void weigh_tactic(survey *s, const ig_trial *trial, const ig_tactic *tactic) {
    size_t bytes = ig_scratch_needed(trial, tactic);
    if (bytes <= s->build->settings.workspace ||
        bytes <= ig_excess_scratch(&s->hungry, trial->node, tactic))
        return;
    pairing *key = ig_duplicate(s->arena, &(pairing){trial->node, tactic}, sizeof *key);
    ig_map_put(s->arena, &s->hungry, key, sizeof *key,
               ig_duplicate(s->arena, &bytes, sizeof bytes));
}

static void weigh_layer(survey *s, const ig_node *node) {
    const ig_backend *backend = s->build->backend;
    if (node->tactic || (backend->place == IG_DEVICE && !ig_suits_device(node))) return;
    ig_arena_reset(&s->layer_arena);
    ig_trial trial = {.build = s->build, .arena = &s->layer_arena, .node = node, .is_dry = true};
    if (!ig_begin_trial(&trial)) return;
    for (const ig_tactic *const *family = backend->families; *family; family++)
        for (const ig_tactic *t = *family; t->name; t++)
            if (t->prepare && t->least_version <= backend->version && ig_tactic_fits(t, node))
                weigh_tactic(s, &trial, t);
}

const ig_map *ig_find_hungry_tactics(const ig_build *build, ig_arena *arena, const ig_graph *g,
                                     const ig_nodes *nodes) {
    const ig_settings *settings = &build->settings;
    survey *s = ig_duplicate(arena, &(survey){.build = build, .arena = arena}, sizeof *s);
    if (!settings->limits_workspace) return &s->hungry;
    ig_arena_adopt(arena, &s->layer_arena);
    /* A small shape may need the most, if its work is split to fill the device. */
    for (int profile = 0; profile <= settings->last_profile; profile++) {
        for (int role = 0; role < IG_SHAPE_ROLES; role++) {
            ig_estimate_inputs(settings, profile, (ig_shape_role)role, g);
            for (size_t i = 0; i < nodes->count; i++) weigh_layer(s, nodes->items[i]);
        }
    }
    ig_arena_free(&s->layer_arena);
    ig_estimate_inputs(settings, 0, IG_SHAPE_OPT, g);
    return &s->hungry;
}

/* The least workspace that would give the layer a tactic, or 0 if none would. */
static size_t least_need(const ig_backend *backend, const ig_map *hungry, const ig_node *node) {
    size_t least = 0;
    for (const ig_tactic *const *family = backend->families; *family; family++) {
        for (const ig_tactic *t = *family; t->name; t++) {
            size_t bytes = ig_excess_scratch(hungry, node, t);
            if (bytes && (!least || bytes < least)) least = bytes;
        }
    }
    return least;
}

void ig_report_starved_layers(const ig_build *build, const ig_map *hungry, const ig_nodes *nodes) {
    size_t starved = 0, most = 0;
    const ig_node *neediest = NULL;
    for (size_t i = 0; hungry->count && i < nodes->count; i++) {
        const ig_node *node = nodes->items[i];
        size_t need = node->tactic ? 0 : least_need(build->backend, hungry, node);
        starved += need > 0;
        if (need <= most) continue;
        most = need;
        neediest = node;
    }
    if (neediest)
        ig_log(&build->log, IG_LOG_WARNING,
               "A workspace of %zu bytes leaves %zu of the layers to slow reference kernels: "
               "node '%s' needs %zu",
               build->settings.workspace, starved, neediest->name, most);
}
