/* What Linux lets this process have. It may grant more memory than it has, and kill the process
 * that then uses it. */
#ifndef IG_BASE_LINUX_MACHINE_H
#define IG_BASE_LINUX_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the machine, and this process's control group, could ever hold a block of this size. */
bool ig_could_hold(size_t size);

/* What is left of the machine's `memory` and `cpus` for the control group, of either version, that
 * is mounted at `folder`. */
uint64_t ig_memory_of_group(const char *folder, uint64_t memory);
int64_t ig_cpus_of_group(const char *folder, int64_t cpus);

#endif
