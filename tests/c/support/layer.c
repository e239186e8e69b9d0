/* Builds test layers. */
#include "support/layer.h"

#include <math.h>
#include <stdlib.h>

#include "graph/infer.h"

static double random_fraction(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) / 0x1p53;
}

int64_t random_between(int64_t least, int64_t most) {
    return least + (int64_t)(random_fraction() * (double)(most - least + 1));
}

void random_dims(int rank, int64_t *dims, int64_t most) {
    int64_t start = random_between(0, rank);
    for (int i = 0; i < rank; i++) {
        double share = i == rank - 1 ? 1 : random_fraction();
        int64_t longest = (int64_t)pow((double)most, share);
        int64_t *dim = &dims[(start + i) % rank];
        *dim = random_between(longest / 2 + 1, longest);
        most /= *dim;
    }
}

void fill_random(ig_tensor *tensor, double least, double most) {
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        if (ig_is_float(tensor->dtype)) {
            ig_put(tensor, i, least + random_fraction() * (most - least));
        } else {
            ig_put_int(tensor, i, random_between((int64_t)least, (int64_t)most));
        }
    }
}

test_layer *new_layer(const ig_op *op) {
    assert_non_null(op);
    test_layer *layer = calloc(1, sizeof *layer);
    assert_non_null(layer);
    layer->node = ig_add_node(ig_new_graph(&layer->arena, NULL), NULL, op, NULL, 0, 1);
    return layer;
}

void free_layer(test_layer *layer) {
    ig_arena_free(&layer->arena);
    free(layer);
}

static void append_input(test_layer *layer, ig_value *value, const ig_tensor *data) {
    int index = layer->node->in_count;
    assert_true(index < LAYER_MAX_PORTS);
    layer->inputs[index] = data;
    ig_set_input(layer->node, index, value);
}

static ig_tensor *random_tensor(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *tensor = ig_new_tensor(&layer->arena, dtype, rank, dims);
    if (ig_is_float(dtype)) {
        fill_random(tensor, -1, 1);
    } else {
        fill_random(tensor, 0, dtype == IG_BOOL ? 1 : 100);
    }
    return tensor;
}

ig_tensor *layer_input(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *tensor = random_tensor(layer, dtype, rank, dims);
    append_input(layer, ig_add_input(layer->node->graph, "input", ig_type_of(tensor)), tensor);
    return tensor;
}

ig_tensor *layer_constant(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *tensor = random_tensor(layer, dtype, rank, dims);
    append_input(layer, ig_add_constant(layer->node->graph, "constant", tensor), tensor);
    return tensor;
}

void layer_ints(test_layer *layer, int count, const int64_t *values) {
    ig_value *value = ig_add_ints(layer->node->graph, values, count);
    append_input(layer, value, value->fact.constant);
}

void layer_skip_input(test_layer *layer) {
    append_input(layer, NULL, NULL);
}

void layer_set_outputs(test_layer *layer, int count) {
    assert_true(count <= LAYER_MAX_PORTS);
    for (int i = layer->node->out_count; i < count; i++)
        ig_set_output(layer->node, i, ig_new_value(layer->node->graph, "output"));
}

void layer_dynamic(test_layer *layer, int input, int axis, const char *name) {
    ig_fact *fact = &layer->node->in[input]->fact;
    assert_null(fact->constant);
    assert_in_range(axis, 0, fact->type.rank - 1);
    int64_t size = layer->inputs[input]->dim[axis];
    ig_dim *symbol = ig_map_find(&layer->symbols, name);
    if (!symbol) {
        name = ig_format(&layer->arena, "%s", name);
        symbol = IG_NEW(&layer->arena, ig_dim, 1);
        *symbol = ig_dim_symbol(layer->node->graph->symbols, name, true);
        ig_dim_set_estimate(*symbol, size);
        ig_map_set(&layer->arena, &layer->symbols, name, symbol);
    }
    fact->type.dim[axis] = *symbol;
}

void layer_all_dynamic(test_layer *layer, int input) {
    const ig_tensor *tensor = layer->inputs[input];
    for (int axis = 0; axis < tensor->rank; axis++) {
        const char *name = ig_format(&layer->arena, "axis%d", axis - tensor->rank);
        if (tensor->dim[axis] != 1) layer_dynamic(layer, input, axis, name);
    }
}

void finish_layer(test_layer *layer) {
    assert_ok(ig_check_node(layer->node));
    assert_ok(ig_infer_node(layer->node));
}
