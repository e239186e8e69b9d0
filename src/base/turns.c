/* The line of callers that are running or waiting to, in the order of their arrival. */
#define _GNU_SOURCE
#include "base/turns.h"

#include <time.h>

#include "base/os.h"
#include "base/sizes.h"

#define PATIENCE_SECONDS 1.0
/* A signal handler that cancels a run cannot wake it. */
enum { NAP_NANOSECONDS = 50 * 1000 * 1000, NANOSECONDS = 1000 * 1000 * 1000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ig_turn *line;
static atomic_int running, cpus;

/* Only the forking thread lives on in a child. */
static void forget_line(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    line = NULL;
    running = cpus = 0;
}

static void watch_forks(void) {
    ig_on_fork(forget_line);
}

static bool is_due(const ig_turn *turn) {
    int ahead = 0;
    for (const ig_turn *other = line; other != turn; other = other->next)
        ahead += other->queue == turn->queue;
    return ahead < cpus;
}

static void nap(ig_turn *turn) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += NAP_NANOSECONDS;
    until.tv_sec += until.tv_nsec / NANOSECONDS;
    until.tv_nsec %= NANOSECONDS;
    pthread_cond_timedwait(&turn->called, &lock, &until);
}

void ig_take_turn(ig_turn *turn, const void *queue, const atomic_bool *cancelled) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    *turn = (ig_turn){.queue = queue, .called = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&lock);
    if (!cpus) cpus = ig_usable_cpus();
    ig_turn **link = &line;
    while (*link) link = &(*link)->next;
    *link = turn;
    double deadline = ig_seconds() + PATIENCE_SECONDS;
    while (!is_due(turn) && !*cancelled && ig_seconds() < deadline) nap(turn);
    turn->running = true;
    running++;
    pthread_mutex_unlock(&lock);
}

void ig_end_turn(ig_turn *turn) {
    pthread_mutex_lock(&lock);
    int place = 0;
    for (ig_turn **link = &line; *link;) {
        ig_turn *other = *link;
        if (other == turn) {
            *link = turn->next;
            running--;
            continue;
        }
        if (other->queue == turn->queue && place++ < cpus && !other->running)
            pthread_cond_signal(&other->called);
        link = &other->next;
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&turn->called);
}

int ig_fair_threads(int threads) {
    int others = atomic_load_explicit(&running, memory_order_relaxed) - 1;
    return others > 0 ? (int)ig_min(threads, ig_max(1, cpus - others)) : threads;
}
