/* Choosing the nodes that work in float16 or bfloat16. Products are where it pays, so they lead,
 * and the other layers follow their operands. */
#include "graph/program.h"
#include "ops/fused/quantized.h"
#include "passes/precision.h"

#include <math.h>
#include <string.h>

#define LARGEST_HALF 65504.0F
#define LARGEST_BFLOAT16 0x1.fep127F
#define LEAST_NORMAL_HALF 0x1p-14F

/* A table of fewer elements saves little, and may well hold coordinates. */
enum { LARGE_TABLE = 1 << 16 };

/* What is known of a constant, or of a node's float32 results. */
typedef struct traits {
    ig_role role;
    ig_dtype own; /* the half-size type that it had in the model, if any */
    /* From its readers, looking through those that only move it: */
    bool decides;  /* one turns it into a size, a position or a choice */
    bool is_score; /* one is a Softmax */
    bool leaves;   /* all end in float32 before they do any heavy work */
    /* From its operands: */
    ig_dtypes overflows; /* it may be finite and yet too large for these */
    bool tiny;           /* a constant that float16 holds only in subnormals */
    bool counts; /* it is made from integers, which half-size floats hold only up to 2048 or 256 */
    bool measured;
} traits;

typedef struct planner {
    traits *traits;   /* both by ig_node_index, or by the id of a value that no node makes */
    ig_dtype *chosen; /* IG_UNDEFINED stays as it is */
} planner;

static int index_of(const ig_value *value) {
    return value->producer ? ig_node_index(value->producer) : value->id;
}

static traits *traits_of(const planner *p, const ig_node *node) {
    return &p->traits[ig_node_index(node)];
}

/* ---- Constants and programs ---- */

static ig_dtypes overflowed_by(float x) {
    if (!isfinite(x) || fabsf(x) <= LARGEST_HALF) return 0;
    return fabsf(x) > LARGEST_BFLOAT16 ? IG_HALF_TYPES : IG_ONLY(IG_FLOAT16);
}

static bool is_tiny(float x) {
    return x != 0 && fabsf(x) < LEAST_NORMAL_HALF;
}

/* Of the finite elements. Magnitudes are ordered as their bits are. */
static float largest_magnitude(const ig_tensor *tensor) {
    enum { INFINITE = 0x7f800000 };
    int32_t largest = 0;
    for (size_t i = 0, count = (size_t)ig_count(tensor); i < count; i++) {
        int32_t bits;
        memcpy(&bits, (const char *)tensor->data + i * sizeof bits, sizeof bits);
        bits &= INT32_MAX;
        if (bits < INFINITE && bits > largest) largest = bits;
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

static const traits *operand_traits(const planner *p, const ig_value *value) {
    traits *t = &p->traits[index_of(value)];
    if (value->fact.constant && !t->measured) {
        float largest = largest_magnitude(value->fact.constant);
        *t = (traits){
            .overflows = overflowed_by(largest), .tiny = is_tiny(largest), .measured = true};
    }
    return t;
}

typedef struct program_traits {
    ig_dtypes overflows; /* by one of its constants */
    bool rounds;         /* to whole numbers */
    bool fragile; /* its result easily overflows float16, or rests on a constant that underflows */
    bool bounded;
} program_traits;

static program_traits study_program(const ig_node *node) {
    program_traits t = {0};
    ig_program program;
    if (!ig_find_attr(node, "program")) return t;
    ig_get_program(node, &program);
    for (int i = 0; i < program.count; i++) {
        ig_instruction step = program.code[i];
        ig_opcode op = step.op;
        float constant = op == IG_P_CONST ? step.alpha : 0;
        /* A Clip's bounds matter only where they push values away from 0. */
        if (op == IG_P_CLIP) constant = fmaxf(step.alpha, 0) + fminf(step.beta, 0);
        t.overflows |= overflowed_by(constant);
        t.fragile |= is_tiny(constant);
        t.rounds |= op == IG_P_FLOOR || op == IG_P_CEIL || op == IG_P_ROUND;
        if (i + 1 < program.count) continue;
        t.fragile |= op == IG_P_EXP || op == IG_P_POW || op == IG_P_RECIPROCAL ||
                     (op == IG_P_MUL && step.a == step.b);
        t.bounded = op == IG_P_SIGMOID || op == IG_P_HARD_SIGMOID || op == IG_P_TANH ||
                    op == IG_P_SIN || op == IG_P_COS;
    }
    return t;
}

/* ---- The model's own half-size floats ---- */

/* The type of the region that a float32 value lies in, or IG_UNDEFINED. */
static ig_dtype region_of(const planner *p, const ig_value *value) {
    const ig_node *maker = ig_is_float32(value) ? value->producer : NULL;
    if (!maker) return IG_UNDEFINED;
    return ig_is_region_edge(maker) ? ig_type_at(maker->in[0])->dtype : traits_of(p, maker)->own;
}

static ig_dtype region_reading(const planner *p, const ig_use *use) {
    if (!use->node) return IG_UNDEFINED;
    if (ig_is_region_edge(use->node)) return ig_type_at(use->node->out[0])->dtype;
    bool is_data =
        ig_is_tied_input(use->node, use->index) || ig_is_free_input(use->node, use->index);
    return is_data ? traits_of(p, use->node)->own : IG_UNDEFINED;
}

/* The type of the region that alone reads the node's results, or IG_UNDEFINED. */
static ig_dtype region_of_readers(const planner *p, const ig_node *node) {
    ig_dtype found = IG_UNDEFINED;
    for (int i = 0; i < node->out_count; i++) {
        if (!node->out[i]) continue;
        if (!ig_is_float32(node->out[i])) return IG_UNDEFINED;
        for (const ig_use *use = node->out[i]->uses; use; use = use->next) {
            if (use->node && use->node->op->flags & IG_OP_READS_SHAPES) continue;
            ig_dtype region = region_reading(p, use);
            if (!region || (found && region != found)) return IG_UNDEFINED;
            found = region;
        }
    }
    return found;
}

/* A region is what lies after its edges. What starts from constants alone, such as the lookup in a
 * small table, has no edge ahead of it and is found from behind. */
static void find_regions(const planner *p, const ig_graph *g) {
    for (const ig_node *node = g->first; node; node = node->next) {
        traits *t = traits_of(p, node);
        t->role = ig_role_of(node, IG_FLOAT32);
        for (int i = 0; i < node->in_count && t->role != IG_ROLE_FIXED && !t->own; i++)
            t->own = region_of(p, node->in[i]);
    }
    for (const ig_node *node = g->last; node; node = node->previous) {
        traits *t = traits_of(p, node);
        if (t->role != IG_ROLE_FIXED && !t->own) t->own = region_of_readers(p, node);
    }
}

/* ---- What readers need ---- */

static bool decides_by(const ig_node *reader, int input) {
    if (reader->op->flags & IG_OP_READS_SHAPES) return false;
    /* Codes are coarser than any float. */
    if (ig_is_fused_op(reader, "Elementwise") && ig_gives_codes(reader)) return false;
    if (ig_is_any(reader, "Resize GridSample RoiAlign MaxRoiPool")) return input > 0;
    if (ig_reads_value(reader->op, input) || ig_is_any(reader, "TopK Hardmax Mod Sign"))
        return true;
    if (reader->out[0] && ig_is_integer(ig_type_at(reader->out[0])->dtype)) return true;
    return study_program(reader).rounds;
}

static void note_reader(const planner *p, const ig_use *use, traits *t) {
    const traits *reader = traits_of(p, use->node);
    bool moves = reader->role == IG_ROLE_MOVES, maps = reader->role == IG_ROLE_MAPS;
    t->decides |= decides_by(use->node, use->index) || (moves && reader->decides);
    t->is_score |= ig_is_any(use->node, "Softmax LogSoftmax");
    t->is_score |= (moves || maps) && reader->is_score;
    t->leaves &= moves || maps ? reader->leaves
                               : reader->role == IG_ROLE_FIXED || reader->role == IG_ROLE_SUMS;
}

static void note_readers(const planner *p, const ig_node *node) {
    traits *t = traits_of(p, node);
    t->leaves = true;
    for (int i = 0; i < node->out_count; i++)
        for (const ig_use *use = node->out[i] ? node->out[i]->uses : NULL; use; use = use->next)
            if (use->node) note_reader(p, use, t);
}

/* ---- What operands bring ---- */

typedef struct operands {
    ig_dtypes halves; /* this and the next are of those that are not constant */
    bool any_single;
    ig_dtypes overflows;
    bool tiny, counts;
} operands;

static operands study_operands(const planner *p, const ig_node *node, bool is_score) {
    operands all = {0};
    bool is_program = ig_is_fused_op(node, "Elementwise");
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *input = node->in[i];
        if (!ig_is_float32(input) || !(is_program || ig_is_tied_input(node, i))) continue;
        const traits *t = operand_traits(p, input);
        ig_dtype half = p->chosen[index_of(input)];
        bool single = !half && !input->fact.constant;
        if (half) all.halves |= IG_ONLY(half);
        all.any_single |= single;
        all.overflows |= t->overflows;
        all.counts |= t->counts;
        /* Beside other values, as a bias or a token is, so little changes nothing. */
        all.tiny |= t->tiny && i != 2 && !ig_is_any(node, "Concat Pad");
        /* It may be a mask from the caller, whose penalty is not known. */
        bool is_added = is_program || (i >= IG_FIRST_EXTRA && ig_find_attr(node, "program"));
        if (is_score && is_added && single && !region_of(p, input)) all.overflows = IG_HALF_TYPES;
    }
    const ig_tensor *fill =
        ig_is_op(node, "ConstantOfShape") ? ig_attr_tensor(node, "value") : NULL;
    if (fill && fill->dtype == IG_FLOAT32) all.overflows = overflowed_by(largest_magnitude(fill));
    return all;
}

static bool starts_counting(const ig_node *node) {
    if (!ig_is_op(node, "Cast")) return ig_is_op(node, "Range");
    return ig_dtype_in(ig_type_at(node->in[0])->dtype, IG_INTEGERS & ~IG_BYTE_INTEGERS);
}

static bool reads_large_table(const ig_node *node) {
    const ig_tensor *table = node->in[0]->fact.constant;
    return ig_is_op(node, "Gather") && table && ig_count(table) >= LARGE_TABLE;
}

/* Whether a node of the model's float32 gains by a half-size type that it fits. */
static bool suits_half(const ig_node *node, const traits *t, const operands *in) {
    if (t->decides || t->counts) return false;
    switch (t->role) {
    case IG_ROLE_MULTIPLIES: return !in->counts;
    case IG_ROLE_MAPS: return ig_is_fused_op(node, "Elementwise") && in->halves && !t->leaves;
    case IG_ROLE_MOVES:
        return t->leaves ? in->halves && !in->any_single : in->halves || reads_large_table(node);
    case IG_ROLE_POOLS:
    case IG_ROLE_NORMALIZES: return in->halves;
    default: return false;
    }
}

/* The one place where a layer's precision is decided. */
static ig_dtypes usable_types(const ig_node *node, const traits *t, const operands *in,
                              const program_traits *program, const ig_pass_options *options) {
    ig_leeway leeway = ig_leeway_of(options->policy, node);
    if (t->role == IG_ROLE_FIXED) return 0;
    if (leeway.demanded && leeway.types & IG_HALF_TYPES) return leeway.types;
    ig_dtypes safe = IG_HALF_TYPES & ~(in->overflows | program->overflows);
    if (in->tiny || (program->fragile && !t->own)) safe &= ~IG_ONLY(IG_FLOAT16);
    if (t->own) {
        bool widened = options->policy && ig_demanded_type(options->policy, node) == IG_FLOAT32;
        return widened ? 0 : safe & IG_ONLY(t->own);
    }
    if (!suits_half(node, t, in)) return 0;
    /* Only a product gains enough to pay for going from one half-size type to the other. */
    if (in->halves && t->role != IG_ROLE_MULTIPLIES) safe &= in->halves;
    return safe & leeway.types & ~options->slow_types;
}

static void choose(const planner *p, const ig_node *node, const ig_pass_options *options) {
    traits *t = traits_of(p, node);
    operands in = study_operands(p, node, t->is_score);
    program_traits program = study_program(node);
    bool bounded = program.bounded || t->role == IG_ROLE_NORMALIZES;
    bool passes_counts = t->role == IG_ROLE_MOVES || (t->role != IG_ROLE_MULTIPLIES && !in.halves);
    t->overflows = bounded ? 0 : in.overflows | program.overflows;
    t->counts =
        !bounded && (starts_counting(node) || program.rounds || (in.counts && passes_counts));
    ig_dtypes types = usable_types(node, t, &in, &program, options);
    if (types)
        p->chosen[ig_node_index(node)] = ig_dtype_in(IG_FLOAT16, types) ? IG_FLOAT16 : IG_BFLOAT16;
}

static bool has_region(const ig_graph *g) {
    for (const ig_node *node = g->first; node; node = node->next)
        if (ig_is_region_edge(node)) return true;
    return false;
}

void ig_narrow_regions(ig_graph *g, const ig_pass_options *options) {
    for (const ig_node *node = g->first; node; node = node->next)
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                ig_narrow_regions(node->attrs.items[i].graph, options);
    if (!(ig_types_in_play(options->policy) & IG_HALF_TYPES) && !has_region(g)) return;
    planner p = {IG_NEW(g->arena, traits, g->value_count),
                 IG_NEW(g->arena, ig_dtype, g->value_count)};
    find_regions(&p, g);
    for (const ig_node *node = g->last; node; node = node->previous) note_readers(&p, node);
    for (const ig_node *node = g->first; node; node = node->next) choose(&p, node, options);
    ig_narrow_nodes(g, p.chosen, options);
}
