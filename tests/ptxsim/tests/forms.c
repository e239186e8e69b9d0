// Writes, runs and checks the kernel for a family of forms.
#include "forms.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAIRS = EDGE_COUNT * EDGE_COUNT, CASES = 2 * PAIRS, THREADS = 64, MAX_FORMS = 256 };

static const char kernel_start[] =
    "typedef unsigned long long u64;\n"
    "struct operands { u64 A, B, C; unsigned a, b, c; };\n"
    "extern \"C\" __global__ void forms(const operands *in, u64 *out, int n) {\n"
    "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "  operands o = in[i];\n"
    "  float x = __uint_as_float(o.a), y = __uint_as_float(o.b);\n"
    "  double X = __longlong_as_double(o.A), Y = __longlong_as_double(o.B);\n";

static const char instruction_start[] =
    "{ .reg .b64 A, B, C, D; .reg .b32 a, b, c, d; .reg .b16 ha, hb, hc, hd; .reg .pred p, q, r;"
    " mov.b64 A, %1; mov.b64 B, %2; mov.b64 C, %3; mov.b32 a, %4; mov.b32 b, %5; mov.b32 c, %6;"
    " cvt.u16.u32 ha, a; cvt.u16.u32 hb, b; cvt.u16.u32 hc, c;"
    " and.b32 d, c, 1; setp.ne.u32 p, d, 0; and.b32 d, c, 2; setp.ne.u32 q, d, 0;";

static struct {
    FILE *source; // Set while the kernel is being written.
    const operands *in;
    const uint64_t *results;
    size_t form;
    bool is_unspecified, has_failed[MAX_FORMS];
    int failures;
} run;

static void write_form(const char *text, int bits) {
    if (text[0] == '=') {
        fprintf(run.source, "  out[i + n * %zu] = %s(%s);\n", run.form,
                bits == 32 ? "__float_as_uint" : "__double_as_longlong", text + 1);
        return;
    }
    const char *output = bits == 1    ? "selp.u64 %0, 1, 0, r"
                         : bits == 16 ? "cvt.u64.u16 %0, hd"
                         : bits == 32 ? "cvt.u64.u32 %0, d"
                                      : "mov.b64 %0, D";
    fprintf(
        run.source,
        "  asm(\"%s %s; %s; }\" : \"=l\"(out[i + n * %zu]) : \"l\"(o.A), \"l\"(o.B), \"l\"(o.C),"
        " \"r\"(o.a), \"r\"(o.b), \"r\"(o.c));\n",
        instruction_start, text, output, run.form);
}

static uint64_t actual_bits(void) {
    return run.source ? 0 : run.results[run.form * CASES];
}

static void settle(const char *text, int bits, uint64_t expected, bool is_right) {
    assert_in_range(run.form, 0, MAX_FORMS - 1);
    if (run.source) {
        write_form(text, bits);
    } else if (!is_right && !run.is_unspecified && !run.has_failed[run.form]) {
        const operands *in = run.in;
        print_error("%s gave %#" PRIx64 ", not %#" PRIx64 ", for %#x %#x %#x or %#" PRIx64
                    " %#" PRIx64 " %#" PRIx64 "\n",
                    text, actual_bits(), expected, in->a, in->b, in->c, in->A, in->B, in->C);
        run.has_failed[run.form] = true;
        run.failures++;
    }
    run.form++;
    run.is_unspecified = false;
}

void provided(bool condition) {
    run.is_unspecified = !condition;
}

void form_predicate(const char *text, bool expected) {
    settle(text, 1, expected, actual_bits() == expected);
}

void form16(const char *text, uint16_t expected) {
    settle(text, 16, expected, actual_bits() == expected);
}

void form32(const char *text, uint32_t expected) {
    settle(text, 32, expected, actual_bits() == expected);
}

void form64(const char *text, uint64_t expected) {
    settle(text, 64, expected, actual_bits() == expected);
}

static bool is_near(uint64_t expected, int steps) {
    return actual_bits() - expected + steps <= 2 * (uint64_t)steps;
}

void form_float(const char *text, float expected, int steps) {
    uint32_t bits;
    memcpy(&bits, &expected, sizeof bits);
    bool gave_nan = (actual_bits() & INT32_MAX) > 0x7f800000;
    settle(text, 32, bits, isnan(expected) ? gave_nan : is_near(bits, steps));
}

void form_double(const char *text, double expected, int steps) {
    uint64_t bits;
    memcpy(&bits, &expected, sizeof bits);
    bool gave_nan = (actual_bits() & INT64_MAX) > UINT64_C(0x7ff) << 52;
    settle(text, 64, bits, isnan(expected) ? gave_nan : is_near(bits, steps));
}

// Half of the random operands have the exponents of reals near 1, so that they interact.
static uint64_t random_operand(int bits, bool is_moderate) {
    uint64_t value = next_random() >> (64 - bits);
    if (!is_moderate) return value;
    int fraction = bits == 32 ? 23 : 52;
    uint64_t exponent = (bits == 32 ? 127 : 1023) - 6 + next_random() % 12;
    uint64_t kept = UINT64_C(1) << (bits - 1) | ((UINT64_C(1) << fraction) - 1);
    return (value & kept) | exponent << fraction;
}

static operands choose_operands(const edge_values *edges, size_t index) {
    size_t i = index % EDGE_COUNT, j = index / EDGE_COUNT, k = next_random() % EDGE_COUNT;
    if (index < PAIRS)
        return (operands){edges->wide[i],   edges->wide[j],   edges->wide[k],
                          edges->narrow[i], edges->narrow[j], edges->narrow[k]};
    bool odd = index % 2;
    return (operands){random_operand(64, odd), random_operand(64, odd), random_operand(64, odd),
                      random_operand(32, odd), random_operand(32, odd), random_operand(32, odd)};
}

static CUfunction build_kernel(void (*family)(operands)) {
    static char text[1 << 18];
    memset(&run, 0, sizeof run);
    run.source = fmemopen(text, sizeof text, "w");
    fputs(kernel_start, run.source);
    family((operands){0});
    fputs("}\n", run.source);
    fclose(run.source);
    run.source = NULL;
    return load_kernel(compile_text(text), "forms");
}

void check_family(void (*family)(operands), const edge_values *edges) {
    static operands cases[CASES];
    static uint64_t results[MAX_FORMS * CASES];
    CUfunction kernel = build_kernel(family);
    size_t size = run.form * CASES * sizeof *results;
    for (size_t i = 0; i < CASES; i++) cases[i] = choose_operands(edges, i);
    CUdeviceptr out = zeros(size);
    assert_cuda(
        run_kernel(kernel, CASES / THREADS, THREADS, upload(cases, sizeof cases), out, CASES));
    assert_cuda(cuMemcpyDtoH_v2(results, out, size));
    for (size_t i = 0; i < CASES; i++) {
        run.in = &cases[i];
        run.results = &results[i];
        run.form = 0;
        family(cases[i]);
    }
    assert_int_equal(run.failures, 0);
}
