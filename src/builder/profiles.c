/* Choosing one tactic for a layer that serves several profiles. */
#include <math.h>

#include "builder/builder.h"

/* What one profile would like of one layer. */
typedef struct wish {
    const ig_tactic *tactic; /* NULL is the reference kernel */
    int threads;
    double loss; /* the sum, over the profiles, of its cost over that of their own tactic */
} wish;

typedef struct ballot {
    const ig_build *build;
    const ig_nodes *nodes; /* those that are still to get a tactic */
    int profiles;
    wish *wishes; /* by node, then by profile */
} ballot;

static wish *wishes_of(const ballot *b, size_t node) {
    return b->wishes + node * (size_t)b->profiles;
}

static void collect_wishes(const ballot *b, int profile) {
    for (size_t i = 0; i < b->nodes->count; i++) {
        ig_node *node = b->nodes->items[i];
        wish *w = &wishes_of(b, i)[profile];
        if (node->tactic) w->tactic = ig_find_tactic(b->build->backend, node->tactic);
        w->threads = node->threads;
        node->tactic = NULL;
        node->threads = 0;
    }
}

static double cost_of(const ballot *b, const ig_tactic *tactic, const ig_node *node) {
    return tactic->cost ? tactic->cost(tactic, node, ig_units_of(b->build)) : 0;
}

/* A profile's own tactic has won there, so no other gains on it, whatever the cost model says. */
static void add_losses(const ballot *b, size_t index, int profile) {
    const ig_node *node = b->nodes->items[index];
    wish *wishes = wishes_of(b, index);
    const ig_tactic *own = wishes[profile].tactic;
    for (wish *w = wishes; own && w < wishes + b->profiles; w++)
        if (w->tactic) w->loss += fmax(1, cost_of(b, w->tactic, node) / cost_of(b, own, node));
}

/* A profile that found no tactic accurate enough has its way, as has one that wants all threads. */
static void settle(const ballot *b, size_t index) {
    const wish *wishes = wishes_of(b, index), *best = wishes;
    int threads = wishes->threads;
    for (const wish *w = wishes; w < wishes + b->profiles; w++) {
        if (!w->tactic) return;
        if (w->loss < best->loss) best = w;
        threads = threads && w->threads ? (int)ig_max(threads, w->threads) : 0;
    }
    b->nodes->items[index]->tactic = best->tactic->name;
    b->nodes->items[index]->threads = threads;
}

static ig_status hold_ballot(const ig_build *build, ig_arena *scratch, const ig_graph *g,
                             const ig_nodes *nodes, const ig_map *hungry) {
    const ig_settings *settings = &build->settings;
    ig_nodes open = {0};
    for (size_t i = 0; i < nodes->count; i++)
        if (!nodes->items[i]->tactic) IG_PUSH(scratch, open, nodes->items[i]);
    ballot b = {build, &open, .profiles = settings->last_profile + 1};
    b.wishes = IG_NEW(scratch, wish, open.count * (size_t)b.profiles);
    for (int profile = 0; profile < b.profiles; profile++) {
        ig_estimate_inputs(settings, profile, IG_SHAPE_OPT, g);
        IG_TRY(ig_choose_tactics(build, scratch, nodes, hungry));
        collect_wishes(&b, profile);
    }
    /* Backwards, which leaves the estimates at the first profile's. */
    for (int profile = b.profiles; profile-- > 0;) {
        ig_estimate_inputs(settings, profile, IG_SHAPE_OPT, g);
        for (size_t i = 0; i < open.count; i++) add_losses(&b, i, profile);
    }
    for (size_t i = 0; i < open.count; i++) settle(&b, i);
    return IG_OK;
}

ig_status ig_choose_for_profiles(const ig_build *build, ig_arena *scratch, const ig_graph *g,
                                 const ig_nodes *nodes) {
    const ig_map *hungry = ig_find_hungry_tactics(build, scratch, g, nodes);
    IG_TRY(build->settings.last_profile ? hold_ballot(build, scratch, g, nodes, hungry)
                                        : ig_choose_tactics(build, scratch, nodes, hungry));
    ig_report_starved_layers(build, hungry, nodes);
    return IG_OK;
}
