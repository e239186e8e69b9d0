/* The CPU back end: one for each instruction set, all from the same sources. */
#ifndef IG_CPU_CPU_H
#define IG_CPU_CPU_H

#include "backend/backend.h"

/* The back ends that this CPU can run, widest first, then NULL. INGOT_ISA caps them. */
const ig_backend *ig_cpu_backend(size_t index);

/* Whether vector additions run beside multiply-adds, on units of their own. */
bool ig_cpu_has_spare_adders(void);

#endif
