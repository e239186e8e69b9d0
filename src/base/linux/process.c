/* The environment, libraries, memory, time, processors, threads and the console on Linux. */
#define _GNU_SOURCE
#include "base/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "base/linux/memory.h"
#include "base/pages.h"
#include "base/sizes.h"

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

/* ---- Memory, time and processors ---- */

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

/* The start of one of the kernel's files, terminated; empty if it cannot be read. */
static void read_start(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    text[ig_max(size, 0)] = '\0';
    if (file >= 0) close(file);
}

/* Reads up to two numbers; those that are missing, or "max", are 0. */
static void read_numbers(const char *path, int64_t numbers[2]) {
    char text[64], *rest = text;
    read_start(path, text, sizeof text);
    for (int i = 0; i < 2; i++) numbers[i] = strtoll(rest, &rest, 10);
}

bool ig_could_hold(size_t size) {
    enum { WORTH_ASKING = 64 << 20 };
    struct sysinfo machine;
    if (size < WORTH_ASKING || sysinfo(&machine)) return true;
    uint64_t memory = (uint64_t)machine.totalram * machine.mem_unit;
    int64_t limit[2];
    read_numbers("/sys/fs/cgroup/memory.max", limit);
    if (!limit[0]) read_numbers("/sys/fs/cgroup/memory/memory.limit_in_bytes", limit);
    if (limit[0] > 0 && (uint64_t)limit[0] < memory) memory = (uint64_t)limit[0];
    return size <= memory + (uint64_t)machine.totalswap * machine.mem_unit;
}

static int64_t cpu_quota(void) {
    int64_t quota[2], period[2];
    read_numbers("/sys/fs/cgroup/cpu.max", quota);
    if (quota[0] > 0 && quota[1] > 0) return ig_ceil_div(quota[0], quota[1]);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? ig_ceil_div(quota[0], period[0]) : INT_MAX;
}

int ig_usable_cpus(void) {
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                  : CPU_COUNT(&allowed);
    return (int)ig_max(1, ig_min(cpus, cpu_quota()));
}

const char *ig_processor_name(ig_arena *arena) {
    static const char *const fields[] = {"\nmodel name", "\ncpu family", "\nmodel\t",
                                         "\nCPU implementer", "\nCPU part"};
    char text[2048];
    read_start("/proc/cpuinfo", text, sizeof text);
    const char *name = "";
    for (size_t i = 0; i < IG_COUNT_OF(fields); i++) {
        const char *line = strstr(text, fields[i]), *value = line ? strstr(line, ": ") : NULL;
        if (!value) continue;
        value += strlen(": ");
        name =
            ig_format(arena, "%s%s%.*s", name, *name ? " " : "", (int)strcspn(value, "\n"), value);
    }
    return name;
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
