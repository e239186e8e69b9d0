/* The thread pool. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads.h"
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

static void workers_wake_and_survive_fork(void **state) {
    (void)state;
    ig_parallel(2, 2, meet, &(atomic_int){0});
    usleep(20000);
    ig_parallel(2, 2, meet, &(atomic_int){0});
    pid_t child = fork();
    if (!child) {
        ig_parallel(2, 2, meet, &(atomic_int){0});
        _exit(each_task_runs_once() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_share_the_pool),
        cmocka_unit_test(workers_wake_and_survive_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
