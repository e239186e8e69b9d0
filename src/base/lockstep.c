/* Threads that keep in step by watching each other's progress.
 *
 * No task of the pool may wait for one that has not started. So the first to start leads, and runs
 * every part that no follower holds. A follower asks for its part when it arrives, and gets it from
 * the next turn on. If a thread is kept waiting, the cores are contested and each turn could cost a
 * time slice: then the followers leave, and the leader ends the round alone. */
#include "base/lockstep.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "base/os.h"
#include "base/sizes.h"
#include "base/threads.h"

#define PATIENCE_SECONDS 5e-4
enum { ROUND_TURNS = 512, SPINS_PER_CLOCK = 256 };

enum { VACANT, WANTED, GRANTED };

typedef struct seat {
    alignas(128) atomic_int state;
    _Atomic int64_t turn; /* the next that the part needs */
} seat;

typedef struct team {
    ig_turn_fn run;
    const void *job;
    int parts;
    int64_t first, end; /* the turns of this round */
    atomic_bool has_leader, disbanded;
    seat seats[IG_MAX_PARTS];
} team;

typedef struct waiter {
    unsigned spins;
    double deadline;
} waiter;

static void wait_a_moment(team *t, waiter *w) {
    ig_relax(++w->spins);
    if (w->spins % SPINS_PER_CLOCK) return;
    if (w->deadline == 0) w->deadline = ig_seconds() + PATIENCE_SECONDS;
    if (ig_seconds() > w->deadline) t->disbanded = true;
}

static void take_turn(team *t, int part, int64_t turn) {
    t->run(t->job, turn, part);
    atomic_store_explicit(&t->seats[part].turn, turn + 1, memory_order_release);
}

/* False if the team disbands before every part has reached the turn. */
static bool await_turn(team *t, int64_t turn) {
    waiter w = {0};
    for (int part = 0; part < t->parts; part++)
        while (t->seats[part].turn < turn && !t->disbanded) wait_a_moment(t, &w);
    return !t->disbanded;
}

static void follow(team *t, int part) {
    seat *own = &t->seats[part];
    own->state = WANTED;
    for (unsigned spins = 1; own->state == WANTED && !t->disbanded; spins++) ig_relax(spins);
    if (atomic_compare_exchange_strong(&own->state, &(int){WANTED}, VACANT)) return;
    for (int64_t turn = own->turn; turn < t->end && await_turn(t, turn); turn++)
        take_turn(t, part, turn);
    own->state = VACANT;
}

/* Sees a part through the turn, running it if its follower has left. */
static void complete_part(team *t, int part, int64_t turn) {
    seat *s = &t->seats[part];
    for (waiter w = {0}; s->turn <= turn && s->state == GRANTED;) wait_a_moment(t, &w);
    if (s->turn <= turn) take_turn(t, part, turn);
}

static void lead(team *t) {
    uint64_t granted = 0;
    for (int64_t turn = t->first; turn < t->end; turn++) {
        for (int part = 0; part < t->parts; part++) {
            if (granted >> part & 1) continue;
            atomic_int *state = &t->seats[part].state;
            if (*state == WANTED &&
                atomic_compare_exchange_strong(state, &(int){WANTED}, GRANTED)) {
                granted |= (uint64_t)1 << part;
            } else {
                take_turn(t, part, turn);
            }
        }
        for (int part = 0; part < t->parts; part++) complete_part(t, part, turn);
    }
    t->disbanded = true;
}

static void join_team(void *argument, int64_t task, int worker) {
    (void)worker;
    team *t = argument;
    if (atomic_exchange(&t->has_leader, true)) {
        follow(t, (int)task);
    } else {
        lead(t);
    }
}

void ig_lockstep(int threads, int parts, int64_t turns, ig_turn_fn run, const void *job) {
    for (int64_t first = 0; first < turns; first += ROUND_TURNS) {
        team t = {.run = run,
                  .job = job,
                  .parts = parts,
                  .first = first,
                  .end = ig_min(turns, first + ROUND_TURNS)};
        for (int part = 0; part < parts; part++) atomic_init(&t.seats[part].turn, first);
        ig_parallel(threads, parts, join_team, &t);
    }
}
