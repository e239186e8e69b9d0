// The primary context, each thread's stack of contexts, and the lock.
#include <stdio.h>

#include "driver/driver.h"
#include "heap.h"

enum { MAX_DEPTH = 64 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st { int references; } primary;
// There is one context, so a stack of them is a count.
static _Thread_local int depth;
static bool is_inherited; // By the fork of a process that had called cuInit.

pthread_mutex_t *sim_lock(void) {
    pthread_mutex_lock(&mutex);
    return &mutex;
}

void sim_unlock(pthread_mutex_t **lock) {
    pthread_mutex_unlock(*lock);
}

static void disown(void) {
    is_inherited = true;
    sim_heap_forbid_pinned();
}

void sim_watch_forks(void) {
    static bool is_watching;
    if (!is_watching) pthread_atfork(NULL, NULL, disown);
    is_watching = true;
}

CUresult sim_check(sim_need need, const char *function) {
    if (sim_device.is_traced) fprintf(stderr, "%s\n", function);
    if (is_inherited) return SIM_REFUSE(NOT_INITIALIZED, "%s after a fork", function);
    if (need == SIM_NEEDS_NOTHING) return CUDA_SUCCESS;
    if (!sim_device.sm) return SIM_REFUSE(NOT_INITIALIZED, "%s before cuInit", function);
    if (need == SIM_NEEDS_INIT) return CUDA_SUCCESS;
    if (!depth) return SIM_REFUSE(INVALID_CONTEXT, "%s without a current context", function);
    if (!primary.references)
        return SIM_REFUSE(CONTEXT_IS_DESTROYED, "%s after the context was released", function);
    return sim_sticky_error;
}

static void reset(void) {
    sim_handles_clear();
    sim_streams_clear();
    sim_heap_clear();
    sim_sticky_error = CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(device));
    primary.references++;
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(device));
    if (!primary.references) return SIM_REFUSE(INVALID_CONTEXT, "the context is not retained");
    if (--primary.references == 0) reset();
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(int device) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(device));
    reset();
    return CUDA_SUCCESS;
}

static CUresult check_context(CUcontext context) {
    if (context == &primary && primary.references) return CUDA_SUCCESS;
    return SIM_REFUSE(INVALID_CONTEXT, "%p is not a live context", (void *)context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(check_context(context));
    SIM_TRY(sim_sticky_error);
    if (depth == MAX_DEPTH)
        return SIM_REFUSE(INVALID_CONTEXT, "the context was pushed %d times without a pop", depth);
    depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    SIM_ENTER(SIM_NEEDS_INIT);
    if (!depth) return SIM_REFUSE(INVALID_CONTEXT, "there is no context to pop");
    depth--;
    if (context) *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    SIM_ENTER(SIM_NEEDS_INIT);
    if (depth && !context) depth--;
    if (context) SIM_TRY(check_context(context));
    if (context && !depth) depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    SIM_ENTER(SIM_NEEDS_INIT);
    *context = depth ? &primary : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    return sim_finish_all();
}
