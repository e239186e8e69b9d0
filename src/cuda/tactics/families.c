/* The GPU's tactic families. */
#include "backend/backend.h"

/* One declaration and one entry for each family. */

/* clang-format off */
const ig_tactic *const ig_cuda_families[] = {
    NULL,
};
/* clang-format on */
