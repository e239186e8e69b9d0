/* Compiling tactics for cards that are not here, for `make gpu-compile`. */
#ifndef IG_TESTS_GPU_TARGETS_H
#define IG_TESTS_GPU_TARGETS_H

#include "backend/device.h"
#include "support/layer.h"

typedef IG_LIST(const ig_tactic *) tactic_list;

/* Those that fit the layer, and that the back end is new enough for. */
tactic_list fitting_tactics(test_layer *layer, const ig_backend *backend);

/* Compiles the layer's tactics for each of `targets`, such as "sm_50 sm_90", and fails if one for
 * tensor cores spills registers. INGOT_TEST_SOURCES limits the sources of each tactic. */
void compile_for_targets(test_layer *layer, const char *targets);

bool uses_tensor_cores(const ig_tactic *tactic);
/* The most that a kernel of this cubin keeps in local memory: spilled registers, and arrays. */
size_t local_bytes(ig_bytes cubin);

#endif
