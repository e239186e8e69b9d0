/* The thread pool: workers that spin briefly for their next job, then sleep. */
#define _GNU_SOURCE
#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/os.h"
#include "base/sizes.h"
#include "base/turns.h"

/* Longer than the gaps between layers and between back-to-back runs, which a wake-up of tens of
 * microseconds would otherwise add to. */
#define SPIN_SECONDS 1e-3
enum { SPINS_PER_YIELD = 256, PATIENT_SPINS = 1 << 15 };

/* The caller posts a job, and takes it back if the worker has not started by the time that the
 * tasks run out: so it never waits for a thread that is asleep or has no core. */
enum { IDLE, POSTED, WORKING };

typedef struct job {
    ig_task_fn task;
    void *argument;
    int64_t first;
    int threads;
} job;

/* Slot 0 is the caller's, which uses only `tasks`. */
typedef struct slot {
    alignas(128) atomic_int state;
    atomic_bool sleeping;
    _Atomic uint64_t tasks; /* its share: the next task in the low half, the end in the high */
    job job;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} slot;

static slot slots[IG_MAX_THREADS];
static atomic_int callers;
static int started = 1; /* slots in use; belongs to the one caller that has the pool */

static void pause_briefly(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void ig_relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
    pause_briefly();
}

/* An owner takes from the front of its share and a thief from the back; -1 if none is left. */
static int64_t claim(slot *share, bool owner) {
    uint64_t tasks = atomic_load_explicit(&share->tasks, memory_order_relaxed);
    for (;;) {
        uint32_t next = (uint32_t)tasks, end = (uint32_t)(tasks >> 32);
        if (next >= end) return -1;
        uint64_t left = owner ? tasks + 1 : tasks - ((uint64_t)1 << 32);
        if (atomic_compare_exchange_weak_explicit(&share->tasks, &tasks, left, memory_order_relaxed,
                                                  memory_order_relaxed))
            return owner ? next : end - 1;
    }
}

static void work(const job *j, int worker) {
    for (int i = 0; i < j->threads; i++) {
        slot *share = &slots[(worker + i) % j->threads];
        for (int64_t task; (task = claim(share, i == 0)) >= 0;)
            j->task(j->argument, j->first + task, worker);
    }
}

static void await_job(slot *self) {
    double deadline = 0;
    for (unsigned spins = 1; self->state != POSTED; spins++) {
        ig_relax(spins);
        if (spins % SPINS_PER_YIELD) continue;
        if (deadline == 0) deadline = ig_seconds() + SPIN_SECONDS;
        if (ig_seconds() < deadline) continue;
        pthread_mutex_lock(&self->lock);
        self->sleeping = true;
        if (self->state != POSTED) pthread_cond_wait(&self->wake, &self->lock);
        self->sleeping = false;
        pthread_mutex_unlock(&self->lock);
        deadline = 0;
    }
}

static void *serve(void *argument) {
    slot *self = argument;
    for (;;) {
        await_job(self);
        if (!atomic_compare_exchange_strong(&self->state, &(int){POSTED}, WORKING)) continue;
        work(&self->job, (int)(self - slots));
        atomic_store_explicit(&self->state, IDLE, memory_order_release);
    }
    return NULL;
}

/* Only the forking thread lives on in a child. */
static void forget_workers(void) {
    started = 1;
    callers = 0;
}

static void watch_forks(void) {
    ig_on_fork(forget_workers);
}

static bool start_worker(slot *s) {
    s->state = IDLE;
    s->sleeping = false;
    pthread_mutex_init(&s->lock, NULL);
    pthread_cond_init(&s->wake, NULL);
    return ig_start_thread(serve, s);
}

/* Returns how many threads there are to use, which is fewer if the system refuses more. */
static int start_workers(int threads) {
    while (started < threads && start_worker(&slots[started])) started++;
    return started < threads ? started : threads;
}

static void post(slot *s, const job *j) {
    s->job = *j;
    s->state = POSTED;
    if (!s->sleeping) return;
    pthread_mutex_lock(&s->lock);
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->lock);
}

static void join(slot *s) {
    if (atomic_compare_exchange_strong(&s->state, &(int){POSTED}, IDLE)) return;
    /* On a busy machine a yield costs a whole time slice, and the worker is nearly done. */
    for (int spins = 0; s->state != IDLE && spins < PATIENT_SPINS; spins++) pause_briefly();
    for (unsigned spins = 1; s->state != IDLE; spins++) ig_relax(spins);
}

static void share_out(const job *j, int64_t count) {
    for (int i = 0; i < j->threads; i++) {
        uint64_t next = (uint64_t)(count * i / j->threads);
        uint64_t end = (uint64_t)(count * (i + 1) / j->threads);
        atomic_store_explicit(&slots[i].tasks, end << 32 | next, memory_order_relaxed);
    }
    for (int i = 1; i < j->threads; i++) post(&slots[i], j);
    work(j, 0);
    for (int i = 1; i < j->threads; i++) join(&slots[i]);
}

static void run_alone(int64_t count, ig_task_fn task, void *argument) {
    for (int64_t i = 0; i < count; i++) task(argument, i, 0);
}

static _Thread_local bool works_alone;

void ig_work_alone(bool alone) {
    works_alone = alone;
}

void ig_parallel(int threads, int64_t count, ig_task_fn task, void *argument) {
    threads = (int)ig_min(ig_min(ig_fair_threads(threads), IG_MAX_THREADS), count);
    if (threads <= 1 || works_alone) {
        run_alone(count, task, argument);
        return;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (callers++ > 0) {
        run_alone(count, task, argument);
    } else {
        job j = {task, argument, 0, start_workers(threads)};
        for (; j.first < count; j.first += INT32_MAX)
            share_out(&j, ig_min(count - j.first, INT32_MAX));
    }
    callers--;
}

struct ig_lock {
    pthread_mutex_t mutex;
};

ig_lock *ig_new_lock(ig_arena *arena) {
    ig_lock *lock = IG_NEW(arena, ig_lock, 1);
    lock->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return lock;
}

void ig_lock_acquire(ig_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
}

void ig_lock_release(ig_lock *lock) {
    pthread_mutex_unlock(&lock->mutex);
}
