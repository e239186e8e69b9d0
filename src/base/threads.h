/* The process's one thread pool. */
#ifndef IG_BASE_THREADS_H
#define IG_BASE_THREADS_H

#include "base/arena.h"

enum { IG_MAX_THREADS = 256 };

/* `worker` is below the call's `threads`, and no two running tasks of a call share it. */
typedef void (*ig_task_fn)(void *argument, int64_t task, int worker);

/* Runs tasks 0 to count-1 on up to `threads` threads, the caller among them, and returns when all
 * are done. Each thread starts on its own contiguous share, in order, so that successive calls
 * keep the same data on the same core; one that runs out steals from the others' ends. When the
 * pool is serving another call, the caller does all the work: so a task must never block on one
 * that may not have started, and its result must not depend on which thread runs it. */
void ig_parallel(int threads, int64_t count, ig_task_fn task, void *argument);

/* While set, the calling thread does all the work of its own calls of ig_parallel, as worker 0. */
void ig_work_alone(bool alone);

/* One pass of a spin loop, counted from 1. Now and then it gives up the core. */
void ig_relax(unsigned spins);

/* A mutex that lives as long as the arena. */
typedef struct ig_lock ig_lock;

ig_lock *ig_new_lock(ig_arena *arena);
void ig_lock_acquire(ig_lock *lock);
void ig_lock_release(ig_lock *lock);

#endif
