/* Assembling a generated kernel, and launching it. */
#include "cuda/generator/kernel.h"

#include <string.h>

#include "cuda/generator/generator.h"
#include "cuda/kernels/generated.h"
#include "ops/fused/chain.h"
#include "ops/tensor/transpose.h"

enum {
    VECTOR_BYTES = 16,
    MOST_LANES = 8,
    /* An output this small needs its threads more than wide accesses. */
    FEWEST_FOR_LANES = 2048,
    /* Below this, twice an index fits 32 bits. */
    NARROW_LIMIT = 1 << 30,
    MOST_BLOCKS_PER_UNIT = 64,
    MOST_ARGUMENT_BYTES = 4096,
    OUTPUT = -1
};

typedef union cell {
    ig_fault fault;
    generated_port port;
    generated_number number;
} cell;

enum { MOST_CELLS = MOST_ARGUMENT_BYTES / sizeof(cell) };

static const ig_value *result_of(const ig_node *layer) {
    const ig_graph *body = ig_chain_body(layer);
    return body ? body->outputs.items[0].value : layer->out[0];
}

static int choose_lanes(const ig_value *result) {
    int lanes = (int)ig_min(VECTOR_BYTES * 8 / ig_dtype_bits(ig_value_dtype(result)), MOST_LANES);
    const ig_type *type = &result->fact.type;
    ig_tensor shape;
    if (ig_type_is_static(type, &shape)) {
        if (ig_count(&shape) < FEWEST_FOR_LANES) return 1;
        while (ig_count(&shape) % lanes) lanes /= 2;
    }
    ig_dim columns = type->dim[type->rank - 1];
    bool half_fit = ig_dim_is_const(columns) && columns.value % MOST_LANES == MOST_LANES / 2;
    return half_fit ? (int)ig_min(lanes, MOST_LANES / 2) : lanes;
}

/* ---- Tiles ---- */

static bool find_tiling(const ig_node *layer, ig_transposed_matrices *m) {
    const ig_node *transpose = ig_chain_body(layer) ? ig_chain_transpose(layer) : layer;
    return ig_is_op(transpose, "Transpose") && ig_find_transposed_matrices(transpose, m);
}

static ig_quantity count_tiles(ig_generator *g, int which, ig_quantity size) {
    return ig_quantity_of(g, g, which, ig_ceil_div(size.value, GENERATED_TILE), size.fixed);
}

/* Returns the number of tiles. */
static ig_quantity define_tiles(ig_generator *g, const ig_value *result, ig_source *macros) {
    ig_transposed_matrices t = {0};
    find_tiling(g->layer, &t);
    ig_quantity rows = ig_size_between(g, result, t.first, t.end);
    ig_quantity columns = ig_size_between(g, result, t.end, ig_value_rank(result));
    ig_quantity down = count_tiles(g, 0, rows), across = count_tiles(g, 1, columns);
    ig_emit(macros, "#define TILE_ROWS %s\n#define TILE_COLUMNS %s\n", rows.text, columns.text);
    ig_emit(macros, "#define TILES_DOWN %s\n#define TILES_ACROSS %s\n", down.divisor,
            across.divisor);
    int64_t matrices = ig_count_between(ig_shape_for(g, result), 0, t.first);
    return ig_quantity_of(g, g, 2, matrices * down.value * across.value,
                          ig_type_is_static(&result->fact.type, NULL));
}

/* ---- The walk ---- */

typedef struct kernel {
    ig_generator g;
    bool tiled;
    ig_source macros;
    ig_quantity work; /* elements, or tiles */
} kernel;

static void generate(kernel *k, const ig_tactic *tactic) {
    ig_generator *g = &k->g;
    const ig_value *result = result_of(g->layer);
    int rank = ig_value_rank(result);
    k->tiled = tactic->variant[0] == IG_TILED_KERNEL;
    k->macros.arena = g->functions.arena = g->body.arena = g->arena;
    g->lanes = k->tiled ? 1 : choose_lanes(result);
    g->lanes_fit = true;
    IG_PUSH(g->arena, g->ports, ((ig_port){OUTPUT, true}));

    k->work = k->tiled ? define_tiles(g, result, &k->macros) : ig_size_between(g, result, 0, rank);
    ig_lanes_divide(g, k->work);
    ig_quantity columns = rank ? ig_axis_size(g, result, rank - 1) : ig_fixed(g, 1);
    ig_emit(&k->macros, "#define WORK %s\n#define COLUMNS %s\n", k->work.text, columns.divisor);
    ig_position p =
        ig_position_of_flat(g, result, "flat", g->lanes > 1 ? IG_FLAT_LANES : IG_NO_LANES);
    const char *term = ig_term(g, result, &p);
    ig_line(g, "pack<Result, N> result;");
    ig_line(g, "EACH_LANE result.at[l] = %s;", term);
    ig_line(g, "return result;");
    /* Code that is right for many lanes is right for one. */
    if (g->lanes_hurt) g->lanes = 1;
    g->lanes_fit |= g->lanes == 1;
}

/* C++ has no empty arrays. */
static size_t count_numbers(const ig_generator *g) {
    return g->arguments.count ? g->arguments.count : 1;
}

static size_t count_cells(const ig_generator *g) {
    return 1 + g->ports.count + count_numbers(g);
}

/* ---- Building ---- */

static bool has_layout(const ig_value *value) {
    const ig_type *type = &value->fact.type;
    return type->kind == IG_TENSOR && !type->optional && type->rank != IG_UNKNOWN_RANK &&
           type->dtype != IG_UNDEFINED && type->dtype != IG_STRING &&
           !ig_dtype_in(type->dtype, IG_COMPLEXES);
}

typedef struct attempt {
    const ig_tactic *tactic;
    kernel kernel;
} attempt;

static ig_status try_generating(void *argument) {
    attempt *a = argument;
    generate(&a->kernel, a->tactic);
    ig_storage_type(&a->kernel.g, a->kernel.g.layer->out[0]);
    return IG_OK;
}

bool ig_generated_fits(const ig_tactic *tactic, const ig_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !has_layout(node->in[i])) return false;
    for (int i = 1; i < node->out_count; i++)
        if (node->out[i]) return false;
    if (!has_layout(node->out[0])) return false;
    ig_transposed_matrices matrices;
    if (tactic->variant[0] == IG_TILED_KERNEL && !find_tiling(node, &matrices)) return false;
    ig_arena arena = {0};
    attempt a = {tactic, {.g = {.arena = &arena, .layer = node}}};
    ig_status status = ig_protect(try_generating, &a);
    bool fits = !status && !a.kernel.g.refused && count_cells(&a.kernel.g) <= MOST_CELLS;
    ig_status_free(status);
    ig_arena_free(&arena);
    return fits;
}

double ig_generated_cost(const ig_tactic *tactic, const ig_node *node, int units) {
    static const double launch_seconds = 2e-6, bytes_per_unit_second = 15e9;
    /* A direct transpose uses a whole sector for each element, unless its warp reads few rows. */
    static const double most_waste = 4, tile_overhead = 1.2;
    const ig_type *type = &node->out[0]->fact.type;
    double bytes = 2 * ig_dtype_bits(type->dtype) / 8.0;
    for (int axis = 0; axis < type->rank; axis++) bytes *= (double)ig_dim_estimate(type->dim[axis]);
    ig_transposed_matrices m;
    if (bytes > 0 && find_tiling(node, &m)) {
        double unused = (double)ig_round_up(m.rows, GENERATED_TILE) / (double)m.rows *
                        (double)ig_round_up(m.columns, GENERATED_TILE) / (double)m.columns;
        double waste = (double)ig_min(m.columns, GENERATED_TILE) / GENERATED_TILE * most_waste;
        bytes *= tactic->variant[0] == IG_TILED_KERNEL ? tile_overhead * unused : 1 + waste;
    }
    return launch_seconds + bytes / (bytes_per_unit_second * units);
}

static bool has_fast_kernel(const kernel *k) {
    return k->g.dynamic || (k->g.lanes > 1 && k->g.largest < NARROW_LIMIT);
}

const char *ig_generated_source(const ig_tactic *tactic, const ig_node *node,
                                const ig_backend *backend, ig_arena *arena) {
    (void)backend;
    kernel k = {.g = {.arena = arena, .layer = node}};
    ig_generator *g = &k.g;
    generate(&k, tactic);
    ig_source *s = &k.macros;
    ig_define(s, "PORTS", (int64_t)g->ports.count);
    ig_define(s, "NUMBERS", (int64_t)count_numbers(g));
    ig_define(s, "LANES", g->lanes);
    ig_define(s, "HAS_FAST_KERNEL", has_fast_kernel(&k));
    ig_emit(s, "using Result = %s;\nusing GeneralIndex = %s;\n", ig_storage_type(g, node->out[0]),
            g->dynamic || g->largest >= NARROW_LIMIT ? "int64_t" : "int32_t");
    ig_emit(s, "%s%s%s%s%s", ig_cuda_generated_h, ig_cuda_generated_cuh,
            g->needs_arithmetic ? ig_cuda_arithmetic_cuh : "",
            g->needs_resize ? ig_cuda_resize_cuh : "", ig_source_text(&g->functions));
    ig_emit(s,
            "template <typename Index, int N>\n"
            "IG_INLINE pack<Result, N> compute(const arguments &args, Index flat) {\n%s}\n%s",
            ig_source_text(&g->body), ig_cuda_generated);
    return ig_source_text(s);
}

/* ---- Running ---- */

typedef struct prepared {
    const char *error;
    const ig_port *ports;
    size_t port_count, cell_count;
    const cell *cells; /* with only the numbers filled in */
    int lanes;
    bool fast; /* if the addresses allow */
    int64_t work, work_per_block;
} prepared;

static const ig_tensor *tensor_at(const ig_launch *launch, ig_port port) {
    return port.input == OUTPUT ? launch->out[0] : launch->in[port.input];
}

static int64_t columns_of(const ig_tensor *t) {
    return t->rank ? t->dim[t->rank - 1] : 1;
}

void ig_generated_prepare(ig_launch *launch, ig_arena *arena) {
    kernel k = {.g = {.arena = arena, .layer = launch->node, .launch = launch}};
    ig_generator *g = &k.g;
    /* The layer's shape rule has accepted these very shapes. */
    if (ig_chain_body(launch->node))
        ig_status_free(ig_size_chain(launch->node, launch->in, arena, &g->tensors));
    generate(&k, launch->tactic);
    cell *cells = IG_NEW(arena, cell, count_cells(g));
    for (size_t i = 0; i < g->arguments.count; i++) {
        int64_t value = g->arguments.items[i].value;
        ig_divisor divisor = ig_cuda_divisor(value);
        cells[1 + g->ports.count + i].number =
            (generated_number){value, divisor.multiplier, divisor.shift};
    }
    prepared p = {.error = g->error,
                  .ports = g->ports.items,
                  .port_count = g->ports.count,
                  .cell_count = count_cells(g),
                  .cells = cells,
                  .lanes = g->lanes,
                  .fast = has_fast_kernel(&k) && g->lanes_fit && g->largest < NARROW_LIMIT,
                  .work = k.work.value,
                  .work_per_block = k.tiled ? 1 : GENERATED_THREADS};
    launch->state = ig_duplicate(arena, &p, sizeof p);
}

static bool suits_lanes(const ig_tensor *t, int lanes) {
    int64_t bytes = ig_min(lanes * ig_dtype_bits(t->dtype) / 8, VECTOR_BYTES);
    if ((uintptr_t)t->data % (uintptr_t)bytes) return false;
    int64_t columns = columns_of(t), stride = ig_row_stride(t);
    return stride == columns || (columns % lanes == 0 && stride % lanes == 0);
}

ig_status ig_generated_run(const ig_launch *launch) {
    const prepared *p = launch->state;
    if (p->error) return IG_INVALID("%s", p->error);
    cell cells[MOST_CELLS];
    memcpy(cells, p->cells, p->cell_count * sizeof(cell));
    cells[0].fault = ig_cuda_fault(launch);
    bool fast = p->fast;
    for (size_t i = 0; i < p->port_count; i++) {
        const ig_tensor *t = tensor_at(launch, p->ports[i]);
        cells[1 + i].port = (generated_port){t->data, ig_row_stride(t) - columns_of(t)};
        fast &= !p->ports[i].by_lanes || suits_lanes(t, p->lanes);
    }
    int64_t blocks = ig_ceil_div(p->work, p->work_per_block * (fast ? p->lanes : 1));
    ig_grid grid = {
        .blocks = {ig_min(blocks, (int64_t)launch->backend->units * MOST_BLOCKS_PER_UNIT)},
        .threads = GENERATED_THREADS};
    return ig_cuda_launch(launch, fast, grid, cells, p->cell_count * sizeof(cell));
}
