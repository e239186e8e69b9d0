/* Packing weights for the chosen tactics, a layer to a thread. */
#include <string.h>

#include "base/os.h"
#include "base/threads.h"
#include "builder/builder.h"

typedef struct packing {
    const ig_node *node;
    const ig_tactic *tactic;
    void *packed;
    ig_status status;
} packing;

typedef struct packer {
    const ig_build *build;
    IG_LIST(packing) jobs;
    ig_arena *scratch; /* one for each thread */
} packer;

const ig_tensor **ig_constant_inputs(ig_arena *arena, const ig_node *node) {
    const ig_tensor **in = IG_NEW(arena, const ig_tensor *, ig_padded_inputs(node));
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && node->in[i]->fact.constant)
            in[i] = ig_aligned_tensor(arena, node->in[i]->fact.constant);
    return in;
}

typedef struct task {
    const packing *job;
    ig_arena *scratch;
} task;

static ig_status pack(void *argument) {
    const task *t = argument;
    const ig_node *node = t->job->node;
    ig_arena_reset(t->scratch);
    memset(t->job->packed, 0, node->packed.size);
    t->job->tactic->pack(t->job->tactic, node, ig_constant_inputs(t->scratch, node),
                         t->job->packed);
    return IG_OK;
}

static void pack_layer(void *argument, int64_t index, int worker) {
    const packer *p = argument;
    packing *job = &p->jobs.items[index];
    job->status = ig_protect(pack, &(task){job, &p->scratch[worker]});
    for (int i = 0; p->build->mapped_by && i < job->node->in_count; i++) {
        const ig_tensor *weight = job->node->in[i] ? job->node->in[i]->fact.constant : NULL;
        if (weight)
            ig_release_mapped_pages(p->build->mapped_by,
                                    (ig_bytes){weight->data, ig_tensor_bytes(weight)});
    }
}

static ig_status pack_all(packer *p) {
    ig_parallel(p->build->threads, (int64_t)p->jobs.count, pack_layer, p);
    for (int i = 0; i < p->build->threads; i++) ig_arena_free(&p->scratch[i]);
    ig_status status = IG_OK;
    for (size_t i = 0; i < p->jobs.count; i++)
        status = ig_first_failure(status, p->jobs.items[i].status);
    return status;
}

static const ig_tactic *packing_tactic(const ig_build *build, const ig_node *node) {
    const ig_tactic *tactic = node->tactic ? ig_find_tactic(build->backend, node->tactic) : NULL;
    return tactic && tactic->pack ? tactic : NULL;
}

static bool is_only_packed(const ig_build *build, const ig_value *weight) {
    for (const ig_use *use = weight->uses; use; use = use->next) {
        const ig_tactic *tactic = use->node ? packing_tactic(build, use->node) : NULL;
        if (!tactic || !ig_has_port(tactic->packed_inputs, use->index)) return false;
    }
    return true;
}

static void drop_packed_weights(const ig_build *build, ig_arena *scratch, const ig_node *node) {
    for (int i = 0; node->packed.data && i < node->in_count; i++) {
        ig_value *value = node->in[i];
        if (!value || !value->fact.constant || !value->fact.constant->data ||
            !is_only_packed(build, value))
            continue;
        ig_tensor *shape = ig_duplicate(scratch, value->fact.constant, sizeof *shape);
        shape->data = NULL;
        value->fact.constant = shape;
    }
}

/* Sets each node's packed size, and returns for each the job that packs its weights, plus 1. */
static size_t *list_jobs(packer *p, ig_arena *scratch, const ig_nodes *nodes) {
    size_t *job_of = IG_NEW(scratch, size_t, nodes->count);
    ig_map earlier = {0}; /* layers that share their weights share the packed form too */
    for (size_t i = 0; i < nodes->count; i++) {
        ig_node *node = nodes->items[i];
        const ig_tactic *tactic = packing_tactic(p->build, node);
        if (!tactic) continue;
        ig_bytes key = ig_layer_signature(scratch, node, true);
        const size_t *twin = ig_map_get(&earlier, key.data, key.size);
        node->packed.size = tactic->packed_bytes(tactic, node);
        if (twin && p->jobs.items[*twin - 1].node->packed.size == node->packed.size) {
            job_of[i] = *twin;
            continue;
        }
        IG_PUSH(scratch, p->jobs, ((packing){.node = node, .tactic = tactic}));
        job_of[i] = p->jobs.count;
        ig_map_put(scratch, &earlier, key.data, key.size, &job_of[i]);
    }
    return job_of;
}

static size_t room_for(const packing *job) {
    return (size_t)ig_round_up(ig_max(1, (int64_t)job->node->packed.size), IG_ALIGNMENT);
}

/* One block for all can lie on huge pages, which are several times quicker to fault in. */
static void give_memory(packer *p, ig_arena *arena) {
    size_t total = 0;
    for (size_t i = 0; i < p->jobs.count; i++) total += room_for(&p->jobs.items[i]);
    char *memory = ig_alloc_data(arena, total);
    for (size_t i = 0; i < p->jobs.count; i++) {
        p->jobs.items[i].packed = memory;
        memory += room_for(&p->jobs.items[i]);
    }
}

ig_status ig_pack_weights(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes,
                          ig_arena *arena) {
    packer p = {.build = build, .scratch = IG_NEW(scratch, ig_arena, build->threads)};
    const size_t *job_of = list_jobs(&p, scratch, nodes);
    give_memory(&p, arena);
    for (size_t i = 0; i < nodes->count; i++)
        if (job_of[i]) nodes->items[i]->packed.data = p.jobs.items[job_of[i] - 1].packed;
    IG_TRY(pack_all(&p));
    for (size_t i = 0; i < nodes->count; i++) drop_packed_weights(build, scratch, nodes->items[i]);
    return IG_OK;
}
