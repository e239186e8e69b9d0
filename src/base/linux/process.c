/* The environment, libraries, memory, time, threads and the console on Linux. */
#define _GNU_SOURCE
#include "base/os.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/linux/machine.h"
#include "base/pages.h"

/* ---- The environment ---- */

const char *ig_path_variable(ig_arena *arena, const char *name) {
    (void)arena;
    return getenv(name);
}

const char *ig_cache_home(ig_arena *arena) {
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (caches && *caches == '/') return caches;
    return home && *home ? ig_format(arena, "%s/.cache", home) : NULL;
}

/* ---- Shared libraries ---- */

ig_status ig_open_library(const char *path, void **library) {
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *library ? IG_OK : ig_fail(IG_UNSUPPORTED, "%s", dlerror());
}

void *ig_find_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

/* ---- Memory and time ---- */

void *ig_os_alloc(size_t size) {
    if (!ig_could_hold(size)) return NULL;
    bool huge = size >= IG_HUGE_PAGE;
    void *block;
    if (posix_memalign(&block, huge ? IG_HUGE_PAGE : IG_ALIGNMENT, size ? size : 1)) return NULL;
    if (huge) madvise(block, size - size % IG_HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void ig_os_free(void *block) {
    free(block);
}

double ig_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void ig_sleep(double seconds) {
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)(1e9 * (seconds - (double)whole))}, NULL);
}

/* ---- Threads and the console ---- */

bool ig_start_thread(void *(*run)(void *), void *argument) {
    /* Signals are for the application's own threads. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool running = !pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (running) pthread_detach(thread);
    return running;
}

void ig_on_fork(void (*in_child)(void)) {
    pthread_atfork(NULL, NULL, in_child);
}

void ig_set_up_console(void) {
}

bool ig_has_terminal(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
}
