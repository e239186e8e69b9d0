/* Checks the GPU's tactics against the reference kernels, one layer at a time:
 *
 *     test_layer *layer = new_layer(ig_fused_op("MatMul"));
 *     layer_input(layer, IG_FLOAT16, LAYER_DIMS(7, 33));
 *     layer_dynamic(layer, 0, 0, "rows");
 *     layer_constant(layer, IG_FLOAT16, LAYER_DIMS(33, 19));
 *     check_gpu_tactics(layer);
 *     ...
 *     return RUN_GPU_TESTS(tests, 0) | RUN_GPU_TESTS(turing_tests, 75);
 *
 * They run under the simulator, which a test program finds beside itself, or on a card if
 * INGOT_TEST_REAL_GPU is 1. Each distinct source is compiled once, and cached on disk. With
 * INGOT_TEST_TARGETS, check_gpu_tactics runs nothing, and compiles for those targets. */
#ifndef IG_TESTS_GPU_H
#define IG_TESTS_GPU_H

#include "backend/device.h"
#include "support/layer.h"

/* Runs cmocka tests in a process of their own, on a simulated card of this architecture. 0 is
 * INGOT_SIM_SM's, or sm_90. On a real card it just runs them. Returns 0 if they pass. */
#define RUN_GPU_TESTS(tests, architecture)                                                         \
    run_gpu_tests(#tests, tests, IG_COUNT_OF(tests), architecture)
int run_gpu_tests(const char *name, const struct CMUnitTest *tests, size_t count, int architecture);

/* Both skip the test if there is no NVRTC for the card, unless INGOT_TEST_NEEDS_NVRTC is set. */
void require_nvrtc(const ig_backend *backend);
const ig_backend *gpu_backend(void);
bool gpu_is_simulated(void);
/* For ig_launch.code. */
const void *gpu_code(const char *source);

/* Runs every tactic that fits and that the card is new enough for, with each tensor in an
 * allocation of its exact size: dense; with one tensor misaligned, as a captured graph; and with
 * aligned and ragged row strides. Fails if none fits, or if one strays from the reference or out of
 * its buffers. A result in a two-byte float may be one more step out. Like the next two, it frees
 * the layer. */
void check_gpu_tactics(test_layer *layer);
/* Every tactic that fits fails, in `run` or by a fault, with a message that holds `text`. */
void check_gpu_tactics_fail(test_layer *layer, const char *text);
void check_no_gpu_tactic_fits(test_layer *layer);

/* Fails if some tactic for the operator has not been through check_gpu_tactics in this process. */
void assert_all_gpu_tactics_checked(const ig_op *op);

/* What check_gpu_tactics finds of one tactic, which need not be the back end's, on a finished
 * layer. `expected` may be NULL, to compare nothing. */
ig_status try_gpu_tactic(test_layer *layer, const ig_tactic *tactic,
                         const ig_tensor *const *expected);

#endif
