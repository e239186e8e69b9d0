/* The thread pool. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/lockstep.h"
#include "base/os.h"
#include "base/threads.h"
#include "base/turns.h"
#include "support/check.h"

enum { TASKS = 200, THREADS = 4 };

typedef struct tally {
    atomic_int runs[TASKS], busy[THREADS];
    atomic_bool clashed;
} tally;

static void count_task(void *argument, int64_t task, int worker) {
    tally *t = argument;
    if (t->busy[worker]++) t->clashed = true;
    t->runs[task]++;
    t->busy[worker]--;
}

static bool each_task_runs_once(void) {
    for (int count = 0; count <= TASKS; count++) {
        tally t = {0};
        ig_parallel(1 + count % THREADS, count, count_task, &t);
        for (int i = 0; i < TASKS; i++)
            if (t.runs[i] != (i < count) || t.clashed) return false;
    }
    return true;
}

static void *call_pool(void *succeeded) {
    *(bool *)succeeded = each_task_runs_once();
    return NULL;
}

static void callers_share_the_pool(void **state) {
    (void)state;
    pthread_t callers[THREADS];
    bool succeeded[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_pool, &succeeded[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(callers[i], NULL);
    for (int i = 0; i < THREADS; i++) assert_true(succeeded[i]);
}

/* Ends only if a second thread really takes part. */
static void meet(void *arrived, int64_t task, int worker) {
    (void)task, (void)worker;
    ++*(atomic_int *)arrived;
    while (*(atomic_int *)arrived < 2) usleep(100);
}

static void hold_meeting(void) {
    atomic_int arrived = 0;
    ig_parallel(2, 2, meet, &arrived);
}

static void workers_wake_and_survive_fork(void **state) {
    (void)state;
    hold_meeting();
    usleep(20000);
    hold_meeting();
    pid_t child = fork();
    if (!child) {
        hold_meeting();
        _exit(each_task_runs_once() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

enum { PARTS = 3, TURNS = 1500 };

typedef struct relay {
    int64_t done[2][PARTS]; /* turns alternate between the two rows */
    atomic_int runs, early;
    int64_t slow_turn;
} relay;

static void pass_on(const void *job, int64_t turn, int part) {
    relay *r = *(relay *const *)job;
    for (int other = 0; other < PARTS; other++) r->early += r->done[turn % 2][other] != turn;
    if (turn == r->slow_turn) nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    r->done[1 - turn % 2][part] = turn + 1;
    r->runs++;
}

/* The slow turn lets followers arrive, or makes those that are there leave. */
static void turns_keep_in_step(void **state) {
    (void)state;
    for (int round = 0; round < 12; round++) {
        relay r = {.slow_turn = round * round * 10}, *job = &r;
        ig_lockstep(1 + round % THREADS, PARTS, TURNS, pass_on, &job);
        assert_int_equal(r.runs, PARTS * TURNS);
        assert_int_equal(r.early, 0);
    }
}

typedef struct latecomer {
    const void *queue;
    atomic_bool cancelled;
} latecomer;

static void wait_in_line(const latecomer *l) {
    ig_turn turn;
    ig_take_turn(&turn, l->queue, &l->cancelled);
    ig_end_turn(&turn);
}

static void callers_beyond_the_cpus_wait_but_not_for_ever(void **state) {
    static const atomic_bool never;
    int cpus = ig_usable_cpus();
    ig_turn *turns = calloc((size_t)cpus, sizeof *turns);
    for (int i = 0; i < cpus; i++) {
        ig_take_turn(&turns[i], state, &never);
        assert_int_equal(ig_fair_threads(cpus), cpus - i);
    }
    wait_in_line(&(latecomer){.queue = turns});
    wait_in_line(&(latecomer){.queue = state, .cancelled = true});

    double start = ig_seconds();
    wait_in_line(&(latecomer){.queue = state});
    assert_true(ig_seconds() - start >= 1);
    for (int i = 0; i < cpus; i++) ig_end_turn(&turns[i]);
    assert_int_equal(ig_fair_threads(cpus + 1), cpus + 1);
    free(turns);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_share_the_pool),
        cmocka_unit_test(callers_beyond_the_cpus_wait_but_not_for_ever),
        cmocka_unit_test(turns_keep_in_step),
        cmocka_unit_test(workers_wake_and_survive_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
