/* The CPU back end: one for each instruction set, all from the same sources. */
#ifndef IG_CPU_CPU_H
#define IG_CPU_CPU_H

#include "backend/backend.h"

/* The back ends that this CPU can run, widest first, then NULL. INGOT_ISA caps them. */
const ig_backend *ig_cpu_backend(size_t index);

/* Whether vector additions run beside multiply-adds, on units of their own. */
bool ig_cpu_has_spare_adders(void);

/* Whether one instruction adds up the products of four bytes in each lane, for vectors of this many
 * bytes: VNNI, or NEON's dot product. INGOT_DOT_PRODUCT=0 denies it. No plan depends on it. */
bool ig_cpu_has_dot_product(int vector_bytes);

#endif
