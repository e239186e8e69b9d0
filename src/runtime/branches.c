/* Finding a frame's independent branches, and running them. */
#include "runtime/branches.h"

#include <math.h>
#include <stdlib.h>

#include "base/os.h"
#include "base/threads.h"
#include "runtime/work.h"

/* Of a core, roughly. The estimates only decide what is worth timing. */
#define OPERATIONS_PER_SECOND 1e11
#define BYTES_PER_SECOND 2e10
/* A larger layer keeps all threads busy by itself. */
#define SMALL_LAYER_SECONDS 1e-3
/* What sharing a layer among threads may cost, and the least that is worth handing over. */
#define SHARING_SECONDS 1e-5
#define TOLERATED_IMBALANCE 1.4
enum { MOST_STEPS = 256, TRIES = 3, RUNS_BETWEEN_TRIES = 256 };

/* ---- Finding ---- */

enum { NO_BRANCH = -1, SEVERAL_BRANCHES = -2 };

typedef struct search {
    ig_frame *frame;
    int *step_of; /* by value id: the step that gives it, plus 1, once that has been passed */
    ig_fork fork;
} search;

static double estimate(const ig_job *job) {
    return ig_job_operations(job) / OPERATIONS_PER_SECOND + ig_job_bytes(job) / BYTES_PER_SECOND;
}

/* A tactic neither allocates nor unwinds, so any thread may run it. */
static bool may_be_in_branch(const ig_job *job) {
    if (job->timing == IG_LATE) return false;
    return job->idle || (job->launch.tactic && estimate(job) < SMALL_LAYER_SECONDS);
}

/* The branch whose values the job reads, and the latest step that it reads from. */
static int branch_read_by(const search *s, const ig_job *job, int *latest) {
    const ig_node *node = job->step->node;
    int branch = NO_BRANCH;
    *latest = -1;
    for (int i = 0; job->timing != IG_EARLY && i < node->in_count; i++) {
        int step = node->in[i] ? s->step_of[node->in[i]->id] - 1 : -1;
        int from = step < s->fork.first ? NO_BRANCH : s->frame->jobs[step].branch;
        if (from == NO_BRANCH) continue;
        if (branch != NO_BRANCH && from != branch) return SEVERAL_BRANCHES;
        branch = from;
        *latest = (int)ig_max(*latest, step);
    }
    return branch;
}

static void add_step(search *s, int step, int index) {
    ig_job *job = &s->frame->jobs[step];
    const ig_node *node = job->step->node;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) s->step_of[node->out[i]->id] = step + 1;
    job->branch = index;
    s->fork.end = step + 1;
    if (index == NO_BRANCH) return;
    ig_branch *branch = &s->fork.branches[index];
    if (index == s->fork.branch_count) {
        s->fork.branch_count++;
        *branch = (ig_branch){.first = step};
    } else {
        s->frame->jobs[branch->last].next_in_branch = step;
    }
    branch->last = step;
    branch->seconds += estimate(job);
    if (!job->idle && job->launch.scratch_bytes > s->fork.scratch_bytes)
        s->fork.scratch_bytes = job->launch.scratch_bytes;
}

/* Takes steps into the fork until one joins two branches. Returns where the next may start. */
static int gather_steps(search *s, int first) {
    ig_fork *fork = &s->fork;
    *fork = (ig_fork){.first = first, .end = first};
    int limit = (int)ig_min(s->frame->plan->step_count, first + MOST_STEPS);
    for (int step = first; step < limit; step++) {
        const ig_job *job = &s->frame->jobs[step];
        if (!may_be_in_branch(job)) return step + 1;
        int latest, branch = branch_read_by(s, job, &latest);
        if (branch == SEVERAL_BRANCHES) return step;
        /* A lone trunk splits here, so its branches start after the step that they share. */
        if (branch == 0 && fork->branch_count == 1 && latest != fork->branches[0].last)
            return latest + 1;
        if (branch == NO_BRANCH && !job->idle) branch = fork->branch_count;
        if (branch == IG_MOST_BRANCHES) return step;
        add_step(s, step, branch);
    }
    return limit;
}

static int longer_first(const void *left, const void *right) {
    const ig_branch *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static bool may_pay(const ig_fork *fork, int threads) {
    double total = 0, longest = fork->branches[0].seconds;
    for (int i = 0; i < fork->branch_count; i++) total += fork->branches[i].seconds;
    double in_turn = total / threads + SHARING_SECONDS * (fork->end - fork->first);
    return total - longest > SHARING_SECONDS && longest < TOLERATED_IMBALANCE * in_turn;
}

static int threads_for(const ig_frame *frame, const ig_fork *fork) {
    return (int)ig_min(frame->runner->threads, fork->branch_count);
}

static void keep_fork(ig_frame *frame, const ig_fork *found) {
    ig_runner *runner = frame->runner;
    ig_fork *fork = ig_duplicate(&frame->state, found, sizeof *fork);
    fork->scratch_bytes = (size_t)ig_round_up((int64_t)fork->scratch_bytes, IG_ALIGNMENT);
    ig_buffer_reserve(&runner->scratch.common,
                      fork->scratch_bytes * (size_t)threads_for(frame, fork), &runner->budget);
    for (int step = fork->first; step < fork->end; step++) frame->jobs[step].fork = fork;
}

void ig_find_forks(ig_frame *frame) {
    const ig_plan *plan = frame->plan;
    if (frame->device || frame->runner->threads < 2) return;
    for (int step = 0; step < plan->step_count; step++) frame->jobs[step].fork = NULL;
    ig_arena_reset(&frame->scratch);
    search s = {.frame = frame, .step_of = IG_NEW(&frame->scratch, int, plan->graph->value_count)};
    for (int first = 0; first < plan->step_count;) {
        first = gather_steps(&s, first);
        if (s.fork.branch_count < 2) continue;
        qsort(s.fork.branches, (size_t)s.fork.branch_count, sizeof(ig_branch), longer_first);
        if (may_pay(&s.fork, frame->runner->threads)) keep_fork(frame, &s.fork);
    }
}

void ig_widen_lifetime(const ig_frame *frame, ig_slot *root) {
    const ig_job *maker = &frame->jobs[root->born];
    const ig_fork *ends_in =
        root->dies <= frame->plan->step_count ? frame->jobs[root->dies - 1].fork : NULL;
    if (maker->fork && maker->fork == ends_in && maker->branch != NO_BRANCH)
        root->in_branch = (ig_branch_lifetime){maker->branch + 1, root->born, root->dies};
    if (maker->fork) root->born = maker->fork->first;
    if (ends_in) root->dies = ends_in->end;
}

/* ---- Running ---- */

typedef struct crew {
    ig_frame *frame;
    const ig_fork *fork;
    atomic_int next_branch;
    ig_status status[IG_MOST_BRANCHES];
} crew;

static ig_status run_branch(ig_frame *frame, const ig_branch *branch, const ig_scratch *scratch) {
    for (int step = branch->first;; step = frame->jobs[step].next_in_branch) {
        ig_launch *launch = &frame->jobs[step].launch;
        ig_lend_scratch(scratch, launch);
        if (!frame->jobs[step].idle) IG_TRY(ig_at_node(launch->tactic->run(launch), launch->node));
        if (step == branch->last) return IG_OK;
    }
}

/* Each layer keeps to the thread that starts it, so all its workspaces can be that thread's. */
static void run_branches(void *argument, int64_t task, int worker) {
    crew *c = argument;
    ig_scratch own = c->frame->runner->scratch;
    own.common.data = (char *)own.common.data + (size_t)task * c->fork->scratch_bytes;
    if (own.pitch) own.workspaces.data = (char *)own.workspaces.data + (size_t)worker * own.pitch;
    own.pitch = 0;
    ig_work_alone(true);
    for (int i; (i = c->next_branch++) < c->fork->branch_count;)
        c->status[i] = run_branch(c->frame, &c->fork->branches[i], &own);
    ig_work_alone(false);
}

static ig_status run_abreast(ig_frame *frame, const ig_fork *fork) {
    crew c = {.frame = frame, .fork = fork};
    int threads = threads_for(frame, fork);
    ig_parallel(threads, threads, run_branches, &c);
    ig_status status = IG_OK;
    for (int i = 0; i < fork->branch_count; i++) status = ig_first_failure(status, c.status[i]);
    return status;
}

static ig_status run_in_turn(ig_frame *frame, const ig_fork *fork) {
    for (int step = fork->first; step < fork->end; step++)
        if (!frame->jobs[step].idle) IG_TRY(ig_run_job(&frame->jobs[step]));
    return IG_OK;
}

/* Which way is faster can change with the machine's load, so the tries are repeated now and then.
 */
ig_status ig_run_fork(ig_frame *frame, ig_fork *fork) {
    uint32_t phase = fork->runs++ % RUNS_BETWEEN_TRIES;
    if (phase == 0) fork->seconds_in_turn = fork->seconds_abreast = INFINITY;
    if (phase >= 2 * TRIES)
        return fork->seconds_abreast < fork->seconds_in_turn ? run_abreast(frame, fork)
                                                             : run_in_turn(frame, fork);
    bool abreast = phase % 2;
    double *best = abreast ? &fork->seconds_abreast : &fork->seconds_in_turn, start = ig_seconds();
    IG_TRY(abreast ? run_abreast(frame, fork) : run_in_turn(frame, fork));
    *best = fmin(*best, ig_seconds() - start);
    return IG_OK;
}
