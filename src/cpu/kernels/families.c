/* The tactic families of one instruction set. */
#include "backend/backend.h"
#include "cpu/vec.h"

/* One declaration and one entry for each family. */

const ig_tactic *const IG_ISA(ig_cpu_families)[] = {
    NULL,
};
