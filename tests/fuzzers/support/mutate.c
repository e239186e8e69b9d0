/* Changes to a model that leave it well formed, and often valid, so that they reach the kernels. */
#include <math.h>
#include <string.h>

#include "onnx/tensors.h"
#include "ops/registry.h"
#include "support/fuzzer.h"
#include "support/tree.h"

enum { LARGEST_TENSOR = 8 << 10 };

typedef struct mutator {
    ig_arena *arena;
    uint64_t state;
    twig *root;
    twigs all, donated;
} mutator;

/* ---- Drawing ---- */

static uint64_t below(mutator *m, uint64_t end) {
    m->state = m->state * 6364136223846793005U + 1442695040888963407U;
    return (m->state >> 33) % end;
}

#define ANY_OF(m, array) ((array)[below(m, IG_COUNT_OF(array))])

static int64_t any_integer(mutator *m, int64_t old) {
    static const int bits[] = {4,  5,  6,  7,  8,  15, 16, 24, 30, 31,
                               31, 32, 32, 40, 47, 48, 62, 63, 63};
    uint64_t edge = ((uint64_t)1 << ANY_OF(m, bits)) + below(m, 3) - 1;
    switch (below(m, 8)) {
    case 0:
    case 1: return (int64_t)edge;
    case 2: return (int64_t)-edge;
    case 3: return (int64_t)((uint64_t)old + below(m, 5) - 2);
    case 4: return (int64_t)below(m, 40);
    case 5: return 0;
    default: return (int64_t)below(m, 9) - 3;
    }
}

static float any_float(mutator *m) {
    static const float edges[] = {0, 1e-42F, 1e-9F, 0.3F, 0.5F, 1.5F, 1e6F, 3e38F, INFINITY, NAN};
    if (below(m, 3) == 0) return (float)any_integer(m, 0);
    return below(m, 4) ? ANY_OF(m, edges) : -ANY_OF(m, edges);
}

static uint64_t any_value(mutator *m, ig_wire_type type, uint64_t old) {
    if (type != IG_WIRE_FIXED32) return (uint64_t)any_integer(m, (int64_t)old);
    float value = any_float(m);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static ig_dtype any_dtype(mutator *m) {
    static const ig_dtype common[] = {IG_FLOAT32, IG_FLOAT16, IG_FLOAT64, IG_INT64,
                                      IG_INT32,   IG_INT8,    IG_UINT8};
    return below(m, 2) ? ANY_OF(m, common) : (ig_dtype)below(m, IG_DTYPE_COUNT);
}

/* A field of that number in a message of that kind, or NULL. 0 stands for any. */
static twig *pick_from(mutator *m, const twigs *list, ig_message kind, uint32_t number) {
    twig *chosen = NULL;
    for (size_t i = 0, seen = 0; i < list->count; i++) {
        twig *t = list->items[i];
        bool suits = (!kind || t->parent->kind == kind) && (!number || t->number == number);
        if (suits && below(m, ++seen) == 0) chosen = t;
    }
    return chosen;
}

static twig *pick(mutator *m, ig_message kind, uint32_t number) {
    return pick_from(m, &m->all, kind, number);
}

ig_bytes mutate_bytes(ig_arena *arena, ig_bytes bytes) {
    size_t capacity = bytes.size + 16;
    uint8_t *copy = memcpy(ig_alloc(arena, capacity, 1), bytes.data, bytes.size);
    return (ig_bytes){copy, LLVMFuzzerMutate(copy, bytes.size, capacity)};
}

/* ---- Tensors ---- */

/* Repeats or cuts the data to suit the type and shape. */
static void refill(mutator *m, twig *tensor) {
    ig_tensor shape = {0};
    ig_status status = ig_read_tensor_shape(contents_of(m->arena, tensor), &shape);
    ig_status_free(status);
    twig *raw = child_of(tensor, IG_TENSOR_RAW);
    if (status || !raw || ig_tensor_bytes(&shape) > LARGEST_TENSOR) return;
    size_t size = ig_tensor_bytes(&shape);
    uint8_t *data = ig_alloc(m->arena, size, 1);
    for (size_t i = 0; raw->bytes.size && i < size; i++)
        data[i] = ((const uint8_t *)raw->bytes.data)[i % raw->bytes.size];
    raw->bytes = (ig_bytes){data, size};
}

static void change_element(mutator *m) {
    twig *raw = pick(m, IG_TENSOR_PROTO, IG_TENSOR_RAW);
    const ig_tensor *tensor = NULL;
    if (raw)
        ig_status_free(ig_read_tensor(m->arena, contents_of(m->arena, raw->parent), NULL, &tensor));
    if (!tensor || !ig_count(tensor) || tensor->dtype == IG_STRING) return;
    ig_tensor real = ig_real_view(tensor);
    int64_t index = (int64_t)below(m, (uint64_t)ig_count(&real));
    if (ig_is_integer(real.dtype) || real.dtype == IG_BOOL)
        ig_put_int(&real, index, any_integer(m, ig_get_int(&real, index)));
    else
        ig_put(&real, index, any_float(m));
    raw->bytes = (ig_bytes){tensor->data, ig_tensor_bytes(tensor)};
}

static bool is_size(const twig *t) {
    return is_field(t, IG_DIM_PROTO, IG_DIM_VALUE) || is_field(t, IG_TENSOR_PROTO, IG_TENSOR_DIMS);
}

static bool is_dtype(const twig *t) {
    return is_field(t, IG_TENSOR_TYPE_PROTO, IG_TYPE_ELEMENT) ||
           is_field(t, IG_TENSOR_PROTO, IG_TENSOR_DTYPE);
}

/* Changing all that are equal keeps the operands in agreement. */
static void replace_alike(mutator *m, bool (*is_alike)(const twig *), uint64_t value) {
    twigs alike = {0};
    for (size_t i = 0; i < m->all.count; i++)
        if (is_alike(m->all.items[i])) IG_PUSH(m->arena, alike, m->all.items[i]);
    const twig *chosen = pick_from(m, &alike, 0, 0);
    uint64_t old = chosen ? chosen->value : 0;
    bool all = below(m, 3);
    for (size_t i = 0; i < alike.count; i++) {
        twig *t = alike.items[i];
        if (t != chosen && !(all && t->value == old)) continue;
        t->value = value;
        if (t->parent->kind == IG_TENSOR_PROTO) refill(m, t->parent);
    }
}

static void change_sizes(mutator *m) {
    replace_alike(m, is_size, below(m, 2) ? below(m, 3) : (uint64_t)any_integer(m, 16));
}

static void change_dtypes(mutator *m) {
    replace_alike(m, is_dtype, any_dtype(m));
}

static void make_dynamic(mutator *m) {
    twig *size = pick(m, IG_DIM_PROTO, IG_DIM_VALUE);
    if (!size) return;
    add_text(m->arena, size->parent, IG_DIM_PARAM,
             ig_format(m->arena, "n%u", (unsigned)size->value));
    size->number = 0;
}

/* An initializer that is also an input is a constant. */
static void make_constant(mutator *m) {
    twig *graph = child_of(m->root, IG_MODEL_GRAPH);
    twig *tensor = pick(m, IG_GRAPH_PROTO, IG_GRAPH_INITIALIZER);
    if (!graph || !graph->kind || !tensor || tensor->parent == graph) return;
    add_copy(m->arena, graph, tensor);
    tensor->number = 0;
}

/* ---- Nodes ---- */

static void change_operator(mutator *m) {
    static size_t count;
    while (ig_op_at(count)) count++;
    twig *name = pick(m, IG_NODE_PROTO, IG_NODE_OP);
    if (!name) return;
    const ig_op *op = ig_op_at(below(m, count));
    name->bytes = (ig_bytes){op->name, strlen(op->name)};
    delete_children(name->parent, IG_NODE_ATTRIBUTE);
    delete_children(name->parent, IG_NODE_DOMAIN);
    if (op->domain) add_text(m->arena, name->parent, IG_NODE_DOMAIN, op->domain);
}

static void add_attribute(mutator *m) {
    twig *name = pick(m, IG_NODE_PROTO, IG_NODE_OP);
    if (!name) return;
    ig_bytes node = contents_of(m->arena, name->parent);
    const ig_op *op = ig_find_op(ig_text_field(m->arena, node, IG_NODE_DOMAIN),
                                 ig_text_field(m->arena, node, IG_NODE_OP));
    size_t count = 0;
    while (op && op->attrs && op->attrs[count].name) count++;
    if (!count) return;
    const ig_attr *schema = &op->attrs[below(m, count)];
    twig *attribute = add_text(m->arena, name->parent, IG_NODE_ATTRIBUTE, "");
    if (!attribute->kind) return;
    add_text(m->arena, attribute, IG_ATTRIBUTE_NAME, schema->name);
    bool is_float = schema->kind == IG_ATTR_FLOAT || schema->kind == IG_ATTR_FLOATS;
    bool is_list = schema->kind == IG_ATTR_INTS || schema->kind == IG_ATTR_FLOATS;
    ig_wire_type type = is_float ? IG_WIRE_FIXED32 : IG_WIRE_VARINT;
    uint32_t number = is_list ? (is_float ? IG_ATTRIBUTE_FLOATS : IG_ATTRIBUTE_INTS)
                              : (is_float ? IG_ATTRIBUTE_FLOAT : IG_ATTRIBUTE_INT);
    for (uint64_t i = is_list ? 1 + below(m, 4) : 1; i > 0; i--)
        add_number(m->arena, attribute, number, type, i > 1 ? 1 : any_value(m, type, 1));
}

static void change_attribute(mutator *m) {
    static const uint32_t numbers[] = {IG_ATTRIBUTE_INT, IG_ATTRIBUTE_INTS, IG_ATTRIBUTE_INTS,
                                       IG_ATTRIBUTE_FLOAT, IG_ATTRIBUTE_FLOATS};
    twig *t = NULL;
    for (int i = 0; !t && i < 4; i++) t = pick(m, IG_ATTRIBUTE_PROTO, ANY_OF(m, numbers));
    if (t) t->value = any_value(m, t->type, t->value);
}

static void rewire(mutator *m) {
    twig *input = pick(m, IG_NODE_PROTO, IG_NODE_INPUT);
    const twig *source = pick(m, IG_NODE_PROTO, below(m, 2) ? IG_NODE_INPUT : IG_NODE_OUTPUT);
    if (input && source) input->bytes = below(m, 4) ? source->bytes : (ig_bytes){"", 0};
}

static void change_opset(mutator *m) {
    twig *version = pick(m, IG_OPSET_PROTO, IG_OPSET_VERSION);
    if (version) version->value = below(m, 30);
}

/* The ONNX target chooses by it what to do with the model. */
static void change_version(mutator *m) {
    delete_children(m->root, IG_MODEL_VERSION);
    add_number(m->arena, m->root, IG_MODEL_VERSION, IG_WIRE_VARINT, below(m, 16));
}

/* ---- Any field ---- */

static void change_field(mutator *m) {
    twig *t = pick(m, 0, 0);
    if (!t) return;
    if (t->type != IG_WIRE_BYTES) {
        t->value = any_value(m, t->type, t->value);
    } else {
        t->bytes = mutate_bytes(m->arena, contents_of(m->arena, t));
        t->kind = IG_NO_MESSAGE;
        t->children.count = 0;
    }
}

static void delete_or_repeat(mutator *m) {
    twig *t = pick(m, 0, 0);
    if (!t) return;
    if (below(m, 2))
        t->number = 0;
    else
        add_copy(m->arena, t->parent, t);
    if (t->parent->kind == IG_TENSOR_PROTO) refill(m, t->parent);
}

/* Puts a field from the donor, or from elsewhere in the model, beside or in place of its like. */
static void graft(mutator *m) {
    const twig *scion = pick_from(m, m->donated.count ? &m->donated : &m->all, 0, 0);
    twig *t = scion ? pick(m, scion->parent->kind, scion->number) : NULL;
    if (!t) return;
    twig *copy = add_copy(m->arena, t->parent, scion);
    if (below(m, 3) == 0) return;
    t->parent->children.count--;
    *t = *copy;
    for (size_t i = 0; i < t->children.count; i++) t->children.items[i]->parent = t;
}

ig_bytes mutate_model(ig_arena *arena, ig_bytes model, ig_bytes donor, unsigned seed) {
    static void (*const changes[])(mutator *) = {
        change_element, change_element,   change_element,   change_sizes,     change_sizes,
        change_sizes,   change_dtypes,    make_dynamic,     make_constant,    change_operator,
        add_attribute,  change_attribute, change_attribute, rewire,           change_opset,
        change_version, change_field,     delete_or_repeat, delete_or_repeat, graft};
    mutator m = {arena, seed, .root = add_bytes(arena, NULL, 0, model)};
    list_twigs(arena, add_bytes(arena, NULL, 0, donor), &m.donated);
    ig_bytes original = contents_of(arena, m.root), changed = original;
    for (int tries = 0; tries < 8; tries++) {
        m.all.count = 0;
        list_twigs(arena, m.root, &m.all);
        (donor.size ? graft : ANY_OF(&m, changes))(&m);
        changed = contents_of(arena, m.root);
        if (changed.size != original.size || memcmp(changed.data, original.data, changed.size) != 0)
            break;
    }
    return changed;
}
