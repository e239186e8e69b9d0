/* Puts the nodes of a graph or function in an order in which they can run. */
#include "onnx/import.h"
#include "onnx/tensors.h"

typedef enum progress { WAITING, VISITING, PLACED } progress;

typedef struct vertex {
    ig_bytes proto;
    ig_protos reads; /* its inputs, and the outer names that its subgraphs read */
    size_t next_read;
    progress state;
    struct vertex *reader; /* the node that waits for this one */
} vertex;

static void define(ig_arena *arena, ig_map *names, ig_bytes name, void *definer) {
    if (name.size) ig_map_put(arena, names, name.data, name.size, definer);
}

static void define_outputs(ig_arena *arena, ig_map *names, ig_bytes node, void *definer) {
    for (ig_field output = ig_fields(node, IG_NODE_OUTPUT); ig_next_field(&output);)
        define(arena, names, output.bytes, definer);
}

static void collect_reads(ig_arena *arena, ig_bytes node, ig_protos *reads);

static void collect_outer_reads(ig_arena *arena, ig_bytes graph, ig_protos *reads) {
    ig_map local = {0};
    ig_protos all = {0};
    for (ig_field field = ig_fields(graph, 0); ig_next_field(&field);) {
        if (field.number == IG_GRAPH_NODE) {
            collect_reads(arena, field.bytes, &all);
            define_outputs(arena, &local, field.bytes, &local);
        } else if (field.number == IG_GRAPH_OUTPUT) {
            IG_PUSH(arena, all, ig_bytes_field(field.bytes, IG_INFO_NAME));
        } else if (field.number == IG_GRAPH_INPUT) {
            define(arena, &local, ig_bytes_field(field.bytes, IG_INFO_NAME), &local);
        } else if (field.number == IG_GRAPH_INITIALIZER) {
            define(arena, &local, ig_bytes_field(field.bytes, IG_TENSOR_NAME), &local);
        } else if (field.number == IG_GRAPH_SPARSE_INITIALIZER) {
            define(arena, &local, ig_sparse_name(field.bytes), &local);
        }
    }
    for (size_t i = 0; i < all.count; i++)
        if (!ig_map_get(&local, all.items[i].data, all.items[i].size))
            IG_PUSH(arena, *reads, all.items[i]);
}

static void collect_reads(ig_arena *arena, ig_bytes node, ig_protos *reads) {
    for (ig_field field = ig_fields(node, 0); ig_next_field(&field);) {
        if (field.number == IG_NODE_INPUT) IG_PUSH(arena, *reads, field.bytes);
        if (field.number == IG_NODE_ATTRIBUTE)
            collect_outer_reads(arena, ig_bytes_field(field.bytes, IG_ATTRIBUTE_GRAPH), reads);
    }
}

/* Places `v` after all that it depends on: depth first, without recursion. */
static ig_status place(ig_arena *arena, const ig_map *producers, vertex *v, ig_protos *sorted) {
    while (v) {
        v->state = VISITING;
        if (v->next_read == v->reads.count) {
            IG_PUSH(arena, *sorted, v->proto);
            v->state = PLACED;
            v = v->reader;
            continue;
        }
        ig_bytes name = v->reads.items[v->next_read++];
        vertex *producer = ig_map_get(producers, name.data, name.size);
        if (!producer || producer->state == PLACED) continue;
        if (producer->state == VISITING)
            return IG_INVALID("the graph has a cycle: '%s' depends on itself",
                              ig_text(arena, name.data, name.size));
        producer->reader = v;
        v = producer;
    }
    return IG_OK;
}

static ig_status index_outputs(ig_arena *arena, ig_map *producers, vertex *v) {
    for (ig_field output = ig_fields(v->proto, IG_NODE_OUTPUT); ig_next_field(&output);) {
        if (ig_map_get(producers, output.bytes.data, output.bytes.size))
            return IG_INVALID("'%s' is defined twice",
                              ig_text(arena, output.bytes.data, output.bytes.size));
        define(arena, producers, output.bytes, v);
    }
    return IG_OK;
}

ig_status ig_sort_nodes(ig_arena *arena, ig_bytes owner, uint32_t number, ig_protos *sorted) {
    size_t count = ig_count_fields(owner, number);
    vertex *vertices = IG_NEW(arena, vertex, count);
    ig_map producers = {0};
    ig_field node = ig_fields(owner, number);
    for (vertex *v = vertices; ig_next_field(&node); v++) {
        v->proto = node.bytes;
        collect_reads(arena, node.bytes, &v->reads);
        IG_TRY(index_outputs(arena, &producers, v));
    }
    for (size_t i = 0; i < count; i++)
        if (vertices[i].state == WAITING) IG_TRY(place(arena, &producers, &vertices[i], sorted));
    return IG_OK;
}
