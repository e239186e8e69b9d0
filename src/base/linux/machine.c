/* The memory and processors that Linux lets this process have, from the kernel's files. */
#define _GNU_SOURCE
#include "base/linux/machine.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/os.h"
#include "base/sizes.h"

static const ig_groups own_groups = {.list = "/proc/self/cgroup", .mount = "/sys/fs/cgroup"};

/* The start of a file, terminated; empty if it cannot be read. */
static void read_start(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    text[ig_max(size, 0)] = '\0';
    if (file >= 0) close(file);
}

/* Reads up to two numbers; those that are missing, or "max", are 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX], text[64], *rest = text;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_start(path, text, sizeof text);
    for (int i = 0; i < 2; i++) numbers[i] = strtoll(rest, &rest, 10);
}

/* These two read one group's own limit, in either version's files. It is not above 0 if unset. */
static int64_t memory_limit(const char *folder) {
    int64_t limit[2];
    read_numbers(folder, "memory.max", limit);
    if (!limit[0]) read_numbers(folder, "memory.limit_in_bytes", limit);
    return limit[0];
}

static int64_t cpu_limit(const char *folder) {
    int64_t quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] > 0 && quota[1] > 0) return ig_ceil_div(quota[0], quota[1]);
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? ig_ceil_div(quota[0], period[0]) : 0;
}

static bool lists(const char *names, const char *name) {
    size_t size = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at += size)
        if ((at == names || at[-1] == ',') && (!at[size] || at[size] == ',')) return true;
    return false;
}

/* A group is held to the limits of those above it too. A container may see its own group at the
 * top of the mount, whatever its path says; the walk ends there. */
static int64_t least_limit(ig_groups groups, const char *controller,
                           int64_t (*limit_in)(const char *folder), int64_t least) {
    char text[4096], folder[PATH_MAX], *rest = text;
    read_start(groups.list, text, sizeof text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":"); /* none in version 2 */
        if (!line || (*controllers && !lists(controllers, controller))) continue;
        for (char *end = strchr(line, '\0'); end; end = strrchr(line, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", groups.mount, controllers, line);
            int64_t limit = limit_in(folder);
            if (limit > 0) least = ig_min(least, limit);
        }
    }
    return least;
}

int64_t ig_memory_of_groups(ig_groups groups, int64_t memory) {
    return least_limit(groups, "memory", memory_limit, memory);
}

int64_t ig_cpus_of_groups(ig_groups groups, int64_t cpus) {
    return least_limit(groups, "cpu", cpu_limit, cpus);
}

bool ig_could_hold(size_t size) {
    enum { WORTH_ASKING = 64 << 20 };
    struct sysinfo machine;
    if (size < WORTH_ASKING || sysinfo(&machine)) return true;
    int64_t memory = ig_memory_of_groups(own_groups, (int64_t)machine.totalram * machine.mem_unit);
    return size <= (uint64_t)memory + (uint64_t)machine.totalswap * machine.mem_unit;
}

int ig_usable_cpus(void) {
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                  : CPU_COUNT(&allowed);
    return (int)ig_max(1, ig_cpus_of_groups(own_groups, cpus));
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
