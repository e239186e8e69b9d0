/* Checks the CPU's tactics against the reference kernels, one layer at a time:
 *
 *     test_layer *layer = new_layer(ig_fused_op("MatMul"));
 *     layer_input(layer, IG_FLOAT32, LAYER_DIMS(7, 33));
 *     layer_constant(layer, IG_FLOAT32, LAYER_DIMS(33, 19));
 *     ig_set_int(layer->node, "transB", 0);
 *     check_tactics(layer);
 */
#ifndef IG_TESTS_TACTICS_H
#define IG_TESTS_TACTICS_H

#include "support/layer.h"

/* Runs every tactic that fits, of every back end: dense and with row strides, on one thread and on
 * three. Fails if none fits, if one strays from the reference or out of its buffers, or if its bits
 * depend on the threads. Like the next two, it frees the layer. */
void check_tactics(test_layer *layer);
/* Every tactic that fits fails while running, with a message that holds `text`. */
void check_tactics_fail(test_layer *layer, const char *text);
void check_no_tactic_fits(test_layer *layer);

/* Fails if some tactic for the operator has not been through check_tactics. */
void assert_all_tactics_checked(const ig_op *op);

#endif
