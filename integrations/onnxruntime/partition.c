/* Choosing the nodes that ingot runs, and grouping them into engines.
 *
 * Only tensors pass between an engine and ONNX Runtime. So nodes that share any other value form a
 * cluster, which is claimed whole or not at all; most clusters are one node. A cluster is claimed
 * if ingot can build it.
 *
 * A node's stage is the most times that a path to it leaves the claimed nodes. No path between two
 * claimed nodes of one stage leaves them, so each stage can be one engine with no cycle. */
#include "partition.h"

#include "options.h"
#include "saved.h"
#include "translate.h"

/* A trial takes larger weights as inputs, to save copying them. */
enum { MAX_TRIAL_WEIGHT = 4096 };

typedef struct edge {
    size_t from, to;
    bool is_tensor;
} edge;

typedef struct place {
    size_t cluster; /* a node nearer to the one that stands for the cluster */
    size_t stage;
    bool is_claimed;                       /* kept by the node that stands for the cluster */
    bool gives_output, gives_other_output; /* of the graph; the second, one that is no tensor */
} place;

typedef struct partition {
    ig_ort_job *job;
    const OrtGraph *graph;
    const OrtLogger *logger;
    const ig_options *trial_options;
    ig_ort_nodes nodes;
    place *places;
    edge *edges; /* in the order of their readers */
    size_t edge_count;
    bool has_refused; /* whether ingot has failed to build some node */
} partition;

static bool is_tensor(ig_ort_job *job, const OrtValueInfo *value) {
    return ig_ort_value_type(job, value).dtype != IG_UNDEFINED;
}

static size_t cluster_of(partition *p, size_t node) {
    place *places = p->places;
    while (places[node].cluster != node)
        node = places[node].cluster = places[places[node].cluster].cluster;
    return node;
}

static bool is_claimed(partition *p, size_t node) {
    return p->places[cluster_of(p, node)].is_claimed;
}

/* Sorts the nodes into lists, by a key that is below their count or is IG_ORT_ABSENT. */
static ig_ort_nodes *group_by(partition *p, size_t (*key_of)(partition *, size_t)) {
    size_t count = p->nodes.count;
    ig_ort_nodes *groups = IG_ORT_NEW(p->job, ig_ort_nodes, count);
    for (size_t n = 0; n < count; n++)
        if (key_of(p, n) != IG_ORT_ABSENT) groups[key_of(p, n)].count++;
    const OrtNode **room = IG_ORT_NEW(p->job, const OrtNode *, count);
    for (size_t key = 0; key < count; key++) {
        size_t size = groups[key].count;
        groups[key] = (ig_ort_nodes){room, 0};
        room += size;
    }
    for (size_t n = 0; n < count; n++) {
        size_t key = key_of(p, n);
        if (key != IG_ORT_ABSENT) groups[key].items[groups[key].count++] = p->nodes.items[n];
    }
    return groups;
}

static void log_refusal(const partition *p, const OrtNode *node, const char *reason) {
    ig_ort_log((void *)p->logger, IG_LOG_INFO,
               ig_ort_format(p->job, "Leaving node '%s' (%s) to ONNX Runtime: %s",
                             ig_ort_node_name(p->job, node), ig_ort_node_op(p->job, node), reason));
}

/* ---- Edges and clusters ---- */

static void find_edges(partition *p, ig_ort_index producers) {
    ig_ort_values *reads = IG_ORT_NEW(p->job, ig_ort_values, p->nodes.count);
    size_t total = 0;
    for (size_t n = 0; n < p->nodes.count; n++) {
        reads[n] = ig_ort_node_reads(p->job, p->nodes.items[n]);
        total += reads[n].count;
    }
    p->edges = IG_ORT_NEW(p->job, edge, total);
    for (size_t n = 0; n < p->nodes.count; n++) {
        for (size_t i = 0; i < reads[n].count; i++) {
            const OrtValueInfo *value = reads[n].items[i];
            size_t from = ig_ort_find(producers, ig_ort_value_name(p->job, value));
            if (from != IG_ORT_ABSENT)
                p->edges[p->edge_count++] = (edge){from, n, is_tensor(p->job, value)};
        }
    }
}

static void find_clusters(partition *p) {
    ig_ort_index producers = ig_ort_index_nodes(p->job, p->nodes, ig_ort_node_outputs);
    find_edges(p, producers);
    for (size_t n = 0; n < p->nodes.count; n++) p->places[n].cluster = n;
    for (const edge *e = p->edges; e < p->edges + p->edge_count; e++) {
        if (e->is_tensor) continue;
        size_t joined = cluster_of(p, e->from);
        p->places[cluster_of(p, e->to)].cluster = joined;
    }
    for (const ig_ort_entry *e = producers.items; e < producers.items + producers.count; e++) {
        bool is_output;
        IG_ORT(p->job, ValueInfo_IsGraphOutput, e->value, &is_output);
        p->places[e->position].gives_output |= is_output;
        p->places[e->position].gives_other_output |= is_output && !is_tensor(p->job, e->value);
    }
}

/* ---- Trials ---- */

typedef struct trial {
    const partition *partition;
    ig_ort_nodes nodes;
    bool has_other_input; /* so ingot was not asked */
} trial;

static bool is_small_weight(ig_ort_job *job, const OrtValueInfo *value) {
    bool is_constant;
    IG_ORT(job, ValueInfo_IsConstantInitializer, value, &is_constant);
    ig_ort_type type = ig_ort_value_type(job, value);
    double count = 1;
    for (int i = 0; i < type.rank; i++) count *= (double)type.dims[i];
    return is_constant && count <= MAX_TRIAL_WEIGHT;
}

static void build_trial(ig_ort_job *job, void *argument) {
    trial *t = argument;
    ig_ort_values outside = ig_ort_outside_reads(job, t->nodes);
    ig_ort_index results = ig_ort_index_nodes(job, t->nodes, ig_ort_node_outputs);
    ig_ort_piece piece = {t->partition->graph, t->nodes, .inputs = {outside.items, 0},
                          .outputs = {IG_ORT_NEW(job, const OrtValueInfo *, results.count), 0}};
    for (size_t i = 0; i < outside.count; i++) {
        const OrtValueInfo *value = outside.items[i];
        if (is_small_weight(job, value)) continue;
        t->has_other_input = !is_tensor(job, value);
        if (t->has_other_input)
            ig_ort_refuse(job, "'%s' cannot be passed to an engine", ig_ort_value_name(job, value));
        piece.inputs.items[piece.inputs.count++] = value;
    }
    for (size_t i = 0; i < results.count; i++)
        piece.outputs.items[piece.outputs.count++] = results.items[i].value;
    ig_engine_free(ig_ort_build(job, &piece, t->partition->trial_options));
}

static void release_status(void *status) {
    ig_ort.ReleaseStatus(status);
}

/* NULL if ingot builds the nodes, and otherwise the reason. */
static const char *try_building(partition *p, ig_ort_nodes nodes) {
    trial t = {p, nodes, false};
    OrtStatus *failure = ig_ort_attempt(build_trial, &t);
    if (!failure) return NULL;
    ig_ort_defer(p->job, release_status, failure);
    p->has_refused |= !t.has_other_input;
    return ig_ort.GetErrorMessage(failure);
}

static bool has_provider(ig_ort_job *job, const OrtNode *node) {
    const char *provider = NULL;
    IG_ORT(job, Node_GetEpName, node, &provider);
    return provider && *provider;
}

static bool is_free(ig_ort_job *job, ig_ort_nodes nodes) {
    for (size_t n = 0; n < nodes.count; n++)
        if (has_provider(job, nodes.items[n]) || ig_ort_is_saved(job, nodes.items[n])) return false;
    return true;
}

static void try_clusters(partition *p) {
    ig_ort_nodes *clusters = group_by(p, cluster_of);
    for (size_t c = 0; c < p->nodes.count; c++) {
        if (!clusters[c].count) continue;
        if (!is_free(p->job, clusters[c])) {
            p->has_refused = true;
            continue;
        }
        const char *reason = try_building(p, clusters[c]);
        p->places[c].is_claimed = !reason;
        for (size_t n = 0; reason && n < clusters[c].count; n++)
            log_refusal(p, clusters[c].items[n], reason);
    }
}

/* ONNX Runtime offers a body before the graph around it. One that ingot can run together with its
 * node is better taken then. */
static bool waits_for_parent(partition *p) {
    const OrtNode *parent = ig_ort_graph_parent(p->job, p->graph);
    if (parent && !p->has_refused) try_building(p, (ig_ort_nodes){&parent, 1});
    return parent && !p->has_refused;
}

/* ---- Stages ---- */

static void number_stages(partition *p) {
    for (size_t n = 0; n < p->nodes.count; n++) p->places[n].stage = 0;
    for (const edge *e = p->edges; e < p->edges + p->edge_count; e++) {
        size_t stage = p->places[e->from].stage + (is_claimed(p, e->from) && !is_claimed(p, e->to));
        if (stage > p->places[e->to].stage) p->places[e->to].stage = stage;
    }
}

/* Returns whether the node was claimed. */
static bool give_up(partition *p, size_t node) {
    if (!is_claimed(p, node)) return false;
    p->places[cluster_of(p, node)].is_claimed = false;
    log_refusal(p, p->nodes.items[node], "its result cannot be passed out of an engine");
    return true;
}

static void settle_stages(partition *p) {
    for (size_t n = 0; n < p->nodes.count; n++)
        if (p->places[n].gives_other_output) give_up(p, n);
    for (bool changed = true; changed;) {
        changed = false;
        number_stages(p);
        for (const edge *e = p->edges; e < p->edges + p->edge_count; e++)
            if (!e->is_tensor && p->places[e->from].stage != p->places[e->to].stage)
                changed |= give_up(p, e->from);
    }
}

static size_t stage_of(partition *p, size_t node) {
    return is_claimed(p, node) ? p->places[node].stage : IG_ORT_ABSENT;
}

/* By stage. An engine needs an output. */
static const bool *find_used_stages(partition *p) {
    bool *is_used = IG_ORT_NEW(p->job, bool, p->nodes.count);
    for (size_t n = 0; n < p->nodes.count; n++)
        if (is_claimed(p, n) && p->places[n].gives_output) is_used[stage_of(p, n)] = true;
    for (const edge *e = p->edges; e < p->edges + p->edge_count; e++)
        if (is_claimed(p, e->from) && stage_of(p, e->from) != stage_of(p, e->to))
            is_used[stage_of(p, e->from)] = true;
    return is_used;
}

static void fuse(ig_ort_job *job, OrtEpGraphSupportInfo *support, ig_ort_nodes nodes,
                 bool takes_weights) {
    ig_ort_fusion fusion = {IG_ORT_VERSION, takes_weights};
    IG_ORT(job, EpGraphSupportInfo_AddNodesToFuse, support, nodes.items, nodes.count,
           (const OrtNodeFusionOptions *)&fusion);
}

void ig_ort_claim(ig_ort_job *job, const OrtGraph *graph, const OrtLogger *logger,
                  OrtEpGraphSupportInfo *support) {
    partition p = {job, graph, logger, ig_ort_trial_options(job),
                   .nodes = ig_ort_graph_nodes(job, graph)};
    p.places = IG_ORT_NEW(job, place, p.nodes.count);
    find_clusters(&p);
    try_clusters(&p);
    if (waits_for_parent(&p)) return;
    settle_stages(&p);
    const ig_ort_nodes *stages = group_by(&p, stage_of);
    const bool *is_used = find_used_stages(&p);
    for (size_t s = 0; s < p.nodes.count; s++)
        if (is_used[s]) fuse(job, support, stages[s], true);
    for (const OrtNode **node = p.nodes.items; node < p.nodes.items + p.nodes.count; node++)
        if (!has_provider(job, *node) && ig_ort_is_saved(job, *node))
            fuse(job, support, (ig_ort_nodes){node, 1}, false);
}
