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

#include "graph/program.h"
#include "ops/registry.h"
#include "support/check.h"

enum { LAYER_MAX_PORTS = 16 };

typedef struct test_layer {
    ig_arena arena;
    ig_node *node;
    const ig_tensor *inputs[LAYER_MAX_PORTS];
    /* Errors are measured against the largest output. With this, each is measured against its own
     * element, or 1 if that is smaller. */
    bool per_element;
    double tolerance; /* if not 0, a stricter one than the tactic's */
    bool aligned;     /* outputs start on a cache line, and not one element after it */
} test_layer;

/* The `rank, dims` pair of arguments. */
#define LAYER_DIMS(...)                                                                            \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]) {                 \
        __VA_ARGS__                                                                                \
    }

/* One fixed sequence of numbers for each test program. Both bounds are included. */
int64_t random_between(int64_t least, int64_t most);
/* Dimensions, long and short, whose product is at most `most`. */
void random_dims(int rank, int64_t *dims, int64_t most);
/* Fills a tensor of any real or bool type with numbers from `least` to `most`. */
void fill_random(ig_tensor *tensor, double least, double most);

/* A node with one output and no inputs. Each call below appends an input, and returns its data for
 * the test to change: floats from -1 to 1, integers from 0 to 100, or bools. */
test_layer *new_layer(const ig_op *op);
ig_tensor *layer_input(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims);
ig_tensor *layer_constant(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims);
/* A constant int64 vector. */
void layer_ints(test_layer *layer, int count, const int64_t *values);
void layer_skip_input(test_layer *layer);
void layer_set_outputs(test_layer *layer, int count);
void free_layer(test_layer *layer);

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
