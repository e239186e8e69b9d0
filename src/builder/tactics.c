/* Choosing each layer's tactic: by the cost model, and then by timing the closest rivals. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "builder/trial.h"
#include "builder/weights.h"

/* Weights beyond this do not stay in cache from one run to the next. */
#define CACHED_WEIGHT_BYTES ((size_t)12 << 20)
/* A tactic must beat the cost model's favourite by more than timing's noise. */
#define FAVOURITE_MARGIN 0.98
/* One that is this much slower than the leader after two rounds is not run again. */
#define HOPELESS 1.4
/* A tenth less memory is worth 1% of a run's time, given that activations take about so much. */
#define MEMORY_ELASTICITY 0.1
#define ACTIVATION_BYTES 64e6

static const struct {
    double cost_ratio; /* to the cheapest, up to which a tactic is timed */
    size_t contenders;
    int rounds;
    bool tunes_threads;
    double seconds; /* for all of a CPU's races, and as much again for each ALLOWANCE_BYTES */
} effort[IG_HIGHEST_LEVEL + 1] = {
    {1, 1, 0, false, 0},    {1.15, 2, 3, false, 0.5}, {1.3, 3, 4, false, 1},
    {1.7, 5, 6, true, 2.5}, {3, 10, 10, true, 30},    {INFINITY, SIZE_MAX, 20, true, INFINITY},
};
#define ALLOWANCE_BYTES 200e6
enum { FEWEST_ROUNDS = 2, FEWEST_CONTENDERS = 2 };

typedef struct chooser {
    const ig_build *build;
    ig_arena *scratch;
    ig_arena trial_arena; /* reset for each layer */
    ig_scratch trial_scratch;
    bool cold_weights;
    double byte_price;   /* in seconds, of weights */
    double runs_allowed; /* a race may last this many times its favourite's estimate */
    ig_arena bench_arena;
    ig_bench *bench;             /* opened for a device's first trial */
    const char *denied, *forced; /* lists of patterns, or NULL */
    const char *machine;         /* as the timing cache knows it; set when first needed */
    const ig_map *hungry;
    IG_LIST(ig_contender) field;
} chooser;

static void free_chooser(void *argument) {
    chooser *c = argument;
    ig_arena_free(&c->trial_arena);
    ig_arena_free(&c->bench_arena);
    ig_free_scratch(&c->trial_scratch, NULL);
}

/* Of the weights that the plan would hold for the layer, packed or not. */
static double held_bytes(const chooser *c, const ig_node *node, const ig_contender *contender) {
    double bytes = (double)contender->packed_bytes;
    /* Weights are rounded only for speed, so the memory that this saves must not count. */
    ig_dtype half = contender->tactic->weight_type;
    if (half != IG_UNDEFINED && ig_may_use(&c->build->settings.precision.policy, node, half))
        bytes *= 2;
    for (int i = 0; i < node->in_count; i++) {
        const ig_tensor *weight = node->in[i] ? node->in[i]->fact.constant : NULL;
        if (weight && !ig_has_port(contender->tactic->packed_inputs, i))
            bytes += (double)ig_tensor_bytes(weight);
    }
    return bytes;
}

/* Keeps the field sorted by cost, and ties in the back end's order. */
static void add_contender(chooser *c, const ig_node *node, const ig_tactic *tactic, double cost) {
    ig_contender added = {.tactic = tactic};
    if (tactic->pack) added.packed_bytes = tactic->packed_bytes(tactic, node);
    added.rent = c->byte_price * held_bytes(c, node, &added);
    added.cost = cost + added.rent;
    IG_PUSH(c->scratch, c->field, added);
    size_t at = c->field.count - 1;
    for (; at && c->field.items[at - 1].cost > added.cost; at--)
        c->field.items[at] = c->field.items[at - 1];
    c->field.items[at] = added;
}

static bool is_listed(const char *list, const char *name) {
    while (list && *list) {
        size_t length = strcspn(list, ",");
        if (ig_pattern_matches((ig_string){list, length}, name)) return true;
        list += length + (list[length] == ',');
    }
    return false;
}

/* To ask for a half-size type is to allow rounding to it within the layers that get it. */
static bool may_round(const ig_build *build, const ig_node *node) {
    const ig_value *result = node->out_count ? node->out[0] : NULL;
    return build->settings.tf32 ||
           (result && ig_may_use(&build->settings.precision.policy, node, result->fact.type.dtype));
}

static bool is_allowed(const chooser *c, const ig_tactic *tactic, const ig_node *node) {
    return tactic->least_version <= c->build->backend->version &&
           (!tactic->uses_tf32 || may_round(c->build, node)) &&
           !is_listed(c->denied, tactic->name) && !ig_excess_scratch(c->hungry, node, tactic) &&
           ig_may_store_weights(&c->build->settings.precision.policy, tactic, node);
}

static void add_contenders(chooser *c, const ig_node *node, bool only_forced) {
    const ig_backend *backend = c->build->backend;
    int units = ig_units_of(c->build);
    for (const ig_tactic *const *family = backend->families; *family; family++)
        for (const ig_tactic *t = *family; t->name; t++)
            if (ig_tactic_fits(t, node) && is_allowed(c, t, node) &&
                (!only_forced || is_listed(c->forced, t->name)))
                add_contender(c, node, t, t->cost ? t->cost(t, node, units) : 0);
}

static void keep_half_weights(chooser *c, const ig_node *node) {
    size_t kept = 0;
    for (size_t i = 0; i < c->field.count; i++)
        kept += c->field.items[i].tactic->weight_type != IG_UNDEFINED;
    if (!kept || !ig_wants_half_weights(&c->build->settings.precision.policy, node)) return;
    kept = 0;
    for (size_t i = 0; i < c->field.count; i++)
        if (c->field.items[i].tactic->weight_type != IG_UNDEFINED)
            c->field.items[kept++] = c->field.items[i];
    c->field.count = kept;
}

static void find_contenders(chooser *c, const ig_node *node) {
    c->field.count = 0;
    if (c->forced) add_contenders(c, node, true);
    if (!c->field.count) add_contenders(c, node, false);
    keep_half_weights(c, node);
}

static size_t count_worth_timing(const chooser *c) {
    int level = c->build->settings.level;
    const ig_contender *field = c->field.items;
    size_t count = 1;
    double affordable = fmax(FEWEST_CONTENDERS, c->runs_allowed / FEWEST_ROUNDS);
    while (count < c->field.count && count < effort[level].contenders &&
           (double)count + 1 <= affordable &&
           field[count].cost <= field[0].cost * effort[level].cost_ratio)
        count++;
    return count;
}

static double score_of(const ig_contender *contender) {
    return contender->seconds + contender->rent;
}

static ig_contender *leader(ig_contender *field, size_t count) {
    ig_contender *best = field;
    for (size_t i = 1; i < count; i++)
        if (score_of(&field[i]) < score_of(best) * (best == field ? FAVOURITE_MARGIN : 1))
            best = &field[i];
    return best;
}

/* They take turns, so that a noisy moment hits all alike. */
static ig_status race(const ig_trial *trial, ig_contender *field, size_t count,
                      double runs_allowed) {
    double deadline = ig_seconds() + runs_allowed * (field[0].cost - field[0].rent);
    for (int round = 0; round < effort[trial->build->settings.level].rounds; round++) {
        if (round >= FEWEST_ROUNDS && ig_seconds() > deadline) break;
        double limit = round < FEWEST_ROUNDS ? INFINITY : HOPELESS * score_of(leader(field, count));
        for (size_t i = 0; i < count; i++)
            if (score_of(&field[i]) <= limit) IG_TRY(ig_time_contender(trial, &field[i]));
    }
    for (size_t i = 0; i < count; i++)
        ig_log(&trial->build->log, IG_LOG_VERBOSE, "%s: %s took %.1f us (estimated %.1f)",
               trial->node->name, field[i].tactic->name, 1e6 * field[i].seconds,
               1e6 * (field[i].cost - field[i].rent));
    return IG_OK;
}

/* The fastest that is accurate; the untimed ones come last, by cost. NULL if none is. */
static ig_status pick_accurate(chooser *c, ig_trial *trial, size_t timed,
                               const ig_contender **winner) {
    ig_contender *field = c->field.items;
    for (size_t tried = 0; tried < c->field.count; tried++) {
        ig_contender *next = tried < timed ? leader(field, timed) : &field[tried];
        if (tried >= timed) IG_TRY(ig_enter_trial(trial, next, 1));
        bool agrees;
        IG_TRY(ig_check_contender(trial, next, &agrees));
        *winner = next;
        if (agrees) return IG_OK;
        ig_log(&c->build->log, IG_LOG_VERBOSE, "%s: %s is not accurate enough", trial->node->name,
               next->tactic->name);
        next->seconds = INFINITY;
    }
    ig_log(&c->build->log, IG_LOG_WARNING,
           "No fast kernel is accurate enough for node '%s', so it runs on the reference kernel",
           trial->node->name);
    *winner = NULL;
    return IG_OK;
}

static bool tunes_threads(const chooser *c, const ig_node *node) {
    return effort[c->build->settings.level].tunes_threads &&
           ig_may_want_fewer_threads(c->build, node);
}

/* Leaves the verdict as it is if the layer cannot be tried. */
static ig_status hold_trial(chooser *c, const ig_node *node, ig_verdict *verdict) {
    ig_arena_reset(&c->trial_arena);
    ig_trial trial = {.build = c->build,
                      .arena = &c->trial_arena,
                      .node = node,
                      .cold_weights = c->cold_weights,
                      .scratch = &c->trial_scratch};
    if (!ig_begin_trial(&trial)) return IG_OK;
    const ig_backend *backend = c->build->backend;
    if (backend->place == IG_DEVICE && !c->bench)
        IG_TRY(ig_open_bench(backend, &c->bench_arena, c->cold_weights, &c->bench));
    trial.bench = c->bench;
    size_t count = count_worth_timing(c);
    IG_TRY(ig_enter_trial(&trial, c->field.items, count));
    if (count > 1) IG_TRY(race(&trial, c->field.items, count, c->runs_allowed));
    if (count == 1) c->field.items[0].seconds = 0;
    const ig_contender *winner = c->field.items;
    if (c->field.count > 1) IG_TRY(pick_accurate(c, &trial, count, &winner));
    verdict->tactic = winner ? winner->tactic->name : "";
    if (winner && tunes_threads(c, node)) verdict->threads = ig_tune_threads(&trial, winner);
    return IG_OK;
}

/* ---- Verdicts ---- */

const char *ig_machine_name(ig_arena *arena, const ig_backend *backend) {
    const char *model = backend->place == IG_DEVICE ? backend->calls->describe(backend).name
                                                    : ig_processor_name(arena);
    return ig_format(arena, "%s on %s", backend->target, model ? model : "no card");
}

/* The rivals are part of it, so a layer is timed again when settings or a release change them. */
static ig_bytes key_of(chooser *c, const ig_node *node) {
    if (!c->machine) c->machine = ig_machine_name(c->scratch, c->build->backend);
    ig_bytes signature = ig_layer_signature(c->scratch, node, false);
    uint64_t parts[] = {ig_hash(signature.data, signature.size), c->cold_weights,
                        ig_hash(&c->byte_price, sizeof c->byte_price), 0};
    for (size_t i = 0; i < c->field.count; i++) {
        const char *name = c->field.items[i].tactic->name;
        parts[3] += ig_hash(name, strlen(name));
    }
    return ig_trial_key(c->scratch, c->machine, ig_units_of(c->build),
                        ig_hash(parts, sizeof parts));
}

/* NULL if no contender has the name. */
static const ig_tactic *contender_named(const chooser *c, const char *name) {
    for (size_t i = 0; i < c->field.count; i++)
        if (!strcmp(c->field.items[i].tactic->name, name)) return c->field.items[i].tactic;
    return NULL;
}

/* From the timing cache, or else from a trial if the level holds any. */
static ig_status reach_verdict(chooser *c, const ig_node *node, ig_verdict *verdict) {
    const ig_build *build = c->build;
    if (build->timing_policy == IG_IGNORE_TIMINGS)
        return verdict->level ? hold_trial(c, node, verdict) : IG_OK;
    ig_bytes key = key_of(c, node);
    const ig_verdict *earlier = ig_find_verdict(build->timings, key);
    bool is_known = earlier && earlier->level >= verdict->level;
    /* That no tactic was accurate says more of one layer's weights than of the next's. */
    if (is_known && contender_named(c, earlier->tactic)) {
        *verdict = *earlier;
        return IG_OK;
    }
    if (!verdict->level) return IG_OK;
    if (!is_known && build->timing_policy == IG_REQUIRE_TIMINGS)
        return ig_fail(IG_BAD_ARGUMENT,
                       "the timing cache has no timing of it from level %d or higher, for %s with "
                       "%d threads",
                       verdict->level, c->machine, ig_units_of(build));
    IG_TRY(hold_trial(c, node, verdict));
    ig_record_verdict(build->timings, key, *verdict);
    return IG_OK;
}

static bool has_a_choice(const chooser *c, const ig_node *node) {
    const ig_build *build = c->build;
    if (!build->settings.level) return build->timings && build->timings->trials.count;
    return c->field.count > 1 || tunes_threads(c, node);
}

static ig_status choose(chooser *c, ig_node *node) {
    bool for_device = c->build->backend->place == IG_DEVICE;
    if (node->tactic || (for_device && !ig_suits_device(node))) return IG_OK;
    find_contenders(c, node);
    if (!c->field.count) return IG_OK;
    ig_verdict verdict = {.level = c->build->settings.level,
                          .tactic = c->field.items[0].tactic->name};
    if (has_a_choice(c, node)) {
        /* An epilogue would have to be compiled into each rival, and hardly changes their order. */
        const ig_node *tried = for_device ? ig_without_epilogue(c->scratch, node) : node;
        IG_TRY(ig_at_node(reach_verdict(c, tried, &verdict), node));
    }
    const ig_tactic *winner = contender_named(c, verdict.tactic);
    node->tactic = winner ? winner->name : NULL;
    node->threads = verdict.threads;
    return IG_OK;
}

/* ---- The whole model ---- */

typedef struct totals {
    double seconds, bytes;  /* of the favourites */
    double seconds_to_time; /* of those that have rivals, counting like layers once */
} totals;

static totals estimate_totals(chooser *c, const ig_nodes *nodes) {
    totals sum = {0};
    ig_map seen = {0};
    for (size_t i = 0; i < nodes->count; i++) {
        ig_node *node = nodes->items[i];
        find_contenders(c, node);
        if (!c->field.count) continue;
        sum.seconds += c->field.items[0].cost;
        sum.bytes += held_bytes(c, node, c->field.items);
        if (c->field.count == 1 || !c->build->settings.level) continue;
        ig_bytes key = ig_layer_signature(c->scratch, node, false);
        if (!ig_map_get(&seen, key.data, key.size)) sum.seconds_to_time += c->field.items[0].cost;
        ig_map_put(c->scratch, &seen, key.data, key.size, node);
    }
    return sum;
}

static void size_up_model(chooser *c, const ig_nodes *nodes) {
    totals sum = estimate_totals(c, nodes);
    double allowance = effort[c->build->settings.level].seconds * (1 + sum.bytes / ALLOWANCE_BYTES);
    if (sum.seconds_to_time > 0) c->runs_allowed = allowance / sum.seconds_to_time;
    double price = MEMORY_ELASTICITY * sum.seconds / (sum.bytes + ACTIVATION_BYTES);
    /* In coarse steps, so that like models share their timings. */
    if (sum.bytes > CACHED_WEIGHT_BYTES && isnormal(price))
        c->byte_price = exp2(round(2 * log2(price)) / 2);
}

ig_status ig_choose_tactics(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes,
                            const ig_map *hungry) {
    chooser *c = IG_NEW(scratch, chooser, 1);
    *c = (chooser){.build = build,
                   .scratch = scratch,
                   .hungry = hungry,
                   .runs_allowed = INFINITY,
                   .denied = getenv("INGOT_DENY_TACTICS"),
                   .forced = getenv("INGOT_FORCE_TACTIC")};
    ig_arena_defer(scratch, free_chooser, c);
    size_t weight_bytes = 0;
    for (size_t i = 0; i < build->source_blobs->count; i++)
        weight_bytes += build->source_blobs->items[i].size;
    c->cold_weights = weight_bytes > CACHED_WEIGHT_BYTES;
    if (build->backend->place == IG_HOST) size_up_model(c, nodes);
    for (size_t i = 0; i < nodes->count; i++) {
        IG_TRY(ig_report_progress(build, "tactics", i, nodes->count));
        IG_TRY(choose(c, nodes->items[i]));
    }
    free_chooser(c);
    return IG_OK;
}
