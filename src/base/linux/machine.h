/* What Linux lets this process have. It may grant more memory than it has, and kill the process
 * that then uses it. */
#ifndef IG_BASE_LINUX_MACHINE_H
#define IG_BASE_LINUX_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the machine, and this process's control group, could ever hold a block of this size. */
bool ig_could_hold(size_t size);

/* A process's control groups, of either version: the file that lists them, and their folder. */
typedef struct ig_groups {
    const char *list, *mount;
} ig_groups;

/* What they leave it of the machine's `memory` and `cpus`. */
int64_t ig_memory_of_groups(ig_groups groups, int64_t memory);
int64_t ig_cpus_of_groups(ig_groups groups, int64_t cpus);

#endif
