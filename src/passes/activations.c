/* Recognising activations that exporters spell out. Each is x times a gate that depends on x. */
#include "graph/program.h"
#include "passes/rules.h"

#include <math.h>

enum { TERMS = 4, MAX_DEPTH = 6 };

/* Exporters round their constants to float32, or to six digits or so. */
static bool is_near(double found, double expected) {
    return fabs(found - expected) <= 1e-5 * fabs(expected);
}

/* ---- Polynomials ---- */

typedef struct polynomial {
    double term[TERMS]; /* by rising power */
} polynomial;

static bool multiply(polynomial *into, const polynomial *by) {
    polynomial product = {0};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (into->term[i] == 0 || by->term[j] == 0) continue;
            if (i + j >= TERMS) return false;
            product.term[i + j] += into->term[i] * by->term[j];
        }
    }
    *into = product;
    return true;
}

static bool combine(const ig_node *node, polynomial *a, const polynomial *b) {
    if (ig_is_op(node, "Mul")) return multiply(a, b);
    if (ig_is_op(node, "Add")) {
        for (int i = 0; i < TERMS; i++) a->term[i] += b->term[i];
        return true;
    }
    if (!node->in[1]->fact.constant) return false;
    if (ig_is_op(node, "Div")) return multiply(a, &(polynomial){{1 / b->term[0]}});
    polynomial base = *a;
    if (b->term[0] == 2) return multiply(a, &base);
    return b->term[0] == 3 && multiply(a, &base) && multiply(a, &base);
}

/* Reads `value` as a polynomial in `x` that has x's shape. */
static bool read_polynomial(const ig_value *value, const ig_value *x, int depth, polynomial *p) {
    *p = (polynomial){{0, value == x}};
    if (value == x) return true;
    if (ig_constant_scalar(value, &p->term[0]))
        return ig_rank_of(value) <= ig_max(ig_rank_of(x), 0);
    const ig_node *node = ig_private_producer(value, "Add Mul Div Pow");
    polynomial other;
    return node && depth < MAX_DEPTH && read_polynomial(node->in[0], x, depth + 1, p) &&
           read_polynomial(node->in[1], x, depth + 1, &other) && combine(node, p, &other);
}

static bool is_near_polynomial(const polynomial *found, polynomial expected) {
    for (int i = 0; i < TERMS; i++)
        if (!is_near(found->term[i], expected.term[i])) return false;
    return true;
}

/* ---- Products ---- */

typedef struct product {
    double coefficient;
    int count;
    ig_value *factors[2];
} product;

static bool collect_factors(const ig_node *node, int depth, product *p);

static bool add_factor(ig_value *value, int depth, product *p) {
    const ig_node *node = ig_private_producer(value, "Mul Div");
    if (node && depth < MAX_DEPTH) return collect_factors(node, depth + 1, p);
    if (p->count == 2) return false;
    p->factors[p->count++] = value;
    return true;
}

static bool collect_factors(const ig_node *node, int depth, product *p) {
    double scalar;
    ig_value *other = ig_scalar_operand(node, &scalar);
    if (!other)
        return ig_is_op(node, "Mul") && add_factor(node->in[0], depth, p) &&
               add_factor(node->in[1], depth, p);
    p->coefficient *= ig_is_op(node, "Mul") ? scalar : 1 / scalar;
    return add_factor(other, depth, p);
}

/* ---- Gates ---- */

/* offset + slope * curve(argument) */
typedef struct gate {
    double offset, slope;
    const ig_node *curve;
    polynomial argument;
} gate;

static bool read_gate(const ig_value *value, const ig_value *x, double coefficient, gate *g) {
    *g = (gate){.slope = coefficient};
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        const ig_node *node = ig_private_producer(value, "Add Mul");
        double scalar;
        const ig_value *inner = ig_scalar_operand(node, &scalar);
        if (!inner) break;
        if (ig_is_op(node, "Add"))
            g->offset += g->slope * scalar;
        else
            g->slope *= scalar;
        value = inner;
    }
    g->curve = ig_private_producer(value, "Erf Tanh Sigmoid HardSigmoid Clip");
    return g->curve && read_polynomial(g->curve->in[0], x, 0, &g->argument);
}

static bool match_gelu(const gate *g, ig_instruction *found) {
    if (!is_near(g->offset, 0.5) || !is_near(g->slope, 0.5)) return false;
    const double root_half = 0.7071067811865476, root_two_over_pi = 0.7978845608028654;
    if (ig_is_op(g->curve, "Erf")) {
        found->op = IG_P_GELU;
        return is_near_polynomial(&g->argument, (polynomial){{0, root_half}});
    }
    found->op = IG_P_GELU_TANH;
    polynomial cubic = {{0, root_two_over_pi, 0, 0.044715 * root_two_over_pi}};
    return is_near_polynomial(&g->argument, cubic);
}

/* The top of a gate that is a ramp from 0. */
static bool ramp_height(const ig_node *clip, double *height) {
    double low;
    return ig_constant_scalar(ig_input(clip, 1), &low) && low == 0 &&
           ig_constant_scalar(ig_input(clip, 2), height) && *height > 0;
}

static bool match_activation(const gate *g, ig_instruction *found) {
    if (ig_is_any(g->curve, "Erf Tanh")) return match_gelu(g, found);
    const double *term = g->argument.term;
    if (g->offset != 0 || term[2] != 0 || term[3] != 0) return false;
    if (ig_is_op(g->curve, "Sigmoid")) {
        *found = (ig_instruction){.op = IG_P_SWISH, .alpha = (float)term[1]};
        return g->slope == 1 && term[0] == 0;
    }
    double height = 1;
    if (ig_is_op(g->curve, "Clip") && !ramp_height(g->curve, &height)) return false;
    double alpha = ig_is_op(g->curve, "Clip") ? 1 / height : ig_attr_float(g->curve, "alpha");
    double beta = alpha * term[0] + ig_attr_float(g->curve, "beta");
    *found =
        (ig_instruction){IG_P_HARD_SWISH, .alpha = (float)(alpha * term[1]), .beta = (float)beta};
    return is_near(g->slope * height, 1);
}

static void recognise_activation(ig_patch *p, ig_node *root) {
    product whole = {.coefficient = 1};
    if (!ig_is_float32(root->out[0]) || !collect_factors(root, 0, &whole) || whole.count != 2)
        return;
    for (int side = 0; side < 2; side++) {
        ig_value *x = whole.factors[side];
        ig_program program = {.count = 2, .code = {{.op = IG_P_INPUT}}};
        gate g;
        if (!read_gate(whole.factors[!side], x, whole.coefficient, &g)) continue;
        if (!match_activation(&g, &program.code[1])) continue;
        ig_node *fused = ig_patch_node(p, "ingot.Elementwise", IG_VALUES(x));
        ig_set_program(fused, &program);
        ig_patch_replace(p, root->out[0], ig_patch_infer(p, fused));
        return;
    }
}

const ig_rule ig_activation_rules[] = {
    {"gated-activation", "Mul Div", recognise_activation},
    {0},
};
