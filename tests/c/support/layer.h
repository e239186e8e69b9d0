/* One node with random inputs, for checking tactics against the reference kernels. */
#ifndef IG_TESTS_LAYER_H
#define IG_TESTS_LAYER_H

#include "graph/program.h"
#include "ops/registry.h"
#include "support/check.h"

enum { LAYER_MAX_PORTS = 16 };

typedef struct test_layer {
    ig_arena arena;
    ig_node *node;
    ig_map symbols;
    const ig_tensor *inputs[LAYER_MAX_PORTS];
    /* Errors are measured against the largest output. With this, each is measured against its own
     * element, or 1 if that is smaller. */
    bool per_element;
    double tolerance;          /* if not 0, a stricter one than the tactic's */
    bool aligned;              /* outputs start on a cache line, and not one element after it */
    const char *tactic_prefix; /* if set, GPU tactics whose names start otherwise are left out */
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
/* Hides the size of an axis of a layer_input until it runs, so that one source serves many shapes.
 * Axes with the same name are known to be equal. */
void layer_dynamic(test_layer *layer, int input, int axis, const char *name);
/* The same for all its axes, each named by its distance from the last, as suits broadcasting.
 * Those of size 1 stay as they are. */
void layer_all_dynamic(test_layer *layer, int input);

/* Checks the node, and infers its outputs. */
void finish_layer(test_layer *layer);
void free_layer(test_layer *layer);

#endif
