/* Linux may grant more memory than it has, and kill the process that then uses it. */
#ifndef IG_BASE_LINUX_MEMORY_H
#define IG_BASE_LINUX_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the machine, and this process's control group, could ever hold a block of this size. */
bool ig_could_hold(size_t size);

#endif
