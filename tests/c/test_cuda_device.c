/* The device calls, the prelude, programs as CUDA C, and the tactic checks themselves. */
#include <math.h>
#include <string.h>

#include "cuda/cuda.h"
#include "cuda/kernel.h"
#include "graph/interpret.h"
#include "support/gpu.h"

/* ---- Running a kernel on two arrays ---- */

typedef struct arguments {
    const void *in;
    void *out;
    int64_t count;
    ig_divisor divisor;
    ig_fault fault;
} arguments;

static const char declarations[] = "struct arguments {\n"
                                   "    const IN *in;\n"
                                   "    OUT *out;\n"
                                   "    int64_t count;\n"
                                   "    ig_divisor divisor;\n"
                                   "    ig_fault fault;\n"
                                   "};\n";

static ig_arena arena;

/* `body` sees its arguments as `a`, and its thread's number as `i`. */
static const char *kernel_source(const char *in, const char *out, const char *helpers,
                                 const char *body) {
    return ig_format(&arena,
                     "#define IN %s\n#define OUT %s\n%s%s"
                     "IG_KERNEL(0, 256)(const arguments a) {\n"
                     "    const int64_t i = global_thread();\n%s\n}\n",
                     in, out, declarations, helpers, body);
}

static ig_launch open_launch(const char *source) {
    ig_launch launch = {.backend = gpu_backend(), .code = gpu_code(source)};
    assert_ok(launch.backend->calls->open_stream(launch.backend, &launch.stream));
    return launch;
}

static ig_status run_kernel(const char *source, ig_grid grid, arguments a, size_t in_size,
                            size_t out_size) {
    ig_launch launch = open_launch(source);
    const ig_device_calls *calls = launch.backend->calls;
    void *in, *out, *results = a.out;
    assert_ok(calls->allocate(launch.backend, IG_DEVICE_MEMORY, in_size, &in));
    assert_ok(calls->allocate(launch.backend, IG_DEVICE_MEMORY, out_size, &out));
    assert_ok(calls->copy(launch.stream, IG_TO_DEVICE, in, a.in, in_size));
    a.in = in;
    a.out = out;
    ig_status status = ig_cuda_launch(&launch, 0, grid, &a, sizeof a);
    if (!status) status = calls->copy(launch.stream, IG_TO_HOST, results, out, out_size);
    assert_ok(calls->synchronize(launch.stream, NULL));
    calls->release(launch.backend, IG_DEVICE_MEMORY, in);
    calls->release(launch.backend, IG_DEVICE_MEMORY, out);
    calls->close_stream(launch.stream);
    return status;
}

static ig_grid grid_for(int64_t count) {
    return (ig_grid){{ig_ceil_div(count, 256)}, .threads = 256};
}

/* ---- The prelude ---- */

static void check_conversions(ig_dtype dtype) {
    /* Each value of the type, the point halfway to the next, and a float on either side of that. */
    enum { PROBES = 4, COUNT = PROBES << 16 };
    ig_tensor *narrow = ig_new_tensor(&arena, dtype, LAYER_DIMS(COUNT));
    float *in = IG_NEW(&arena, float, COUNT), *out = IG_NEW(&arena, float, COUNT);
    for (int i = 0; i < COUNT; i++) {
        ig_put_bits(narrow, 0, i / PROBES);
        ig_put_bits(narrow, 1, (i / PROBES + 1) & 0xffff);
        float halfway = (float)((ig_get(narrow, 0) + ig_get(narrow, 1)) / 2);
        float probes[] = {(float)ig_get(narrow, 0), halfway, nextafterf(halfway, 0),
                          nextafterf(halfway, 2 * halfway)};
        in[i] = probes[i % PROBES];
    }
    const char *body = ig_format(&arena, "a.out[i] = %s(a.in[i]);", ig_cuda_type(dtype));
    assert_ok(run_kernel(kernel_source("float", "float", "", body), grid_for(COUNT),
                         (arguments){in, .out = out}, COUNT * sizeof *in, COUNT * sizeof *out));
    for (int i = 0; i < COUNT; i++) {
        ig_put(narrow, i, in[i]);
        float wanted = (float)ig_get(narrow, i);
        if (isnan(wanted) ? !isnan(out[i]) : out[i] != wanted)
            fail_msg("%a became %a, expected %a", in[i], out[i], wanted);
    }
}

static void two_byte_floats_round_to_nearest_even(void **state) {
    (void)state;
    check_conversions(IG_FLOAT16);
    check_conversions(IG_BFLOAT16);
}

static void divide_is_exact(void **state) {
    (void)state;
    static const int64_t divisors[] = {1,     2,     3,       7,         641,
                                       65535, 65537, 1 << 30, INT32_MAX, 1LL << 40};
    const char *source =
        kernel_source("int32_t", "int32_t", "", "a.out[i] = divide(a.in[i], a.divisor);");
    for (size_t d = 0; d < IG_COUNT_OF(divisors); d++) {
        int32_t in[256] = {0, INT32_MAX}, out[256];
        for (int i = 2; i < 256; i += 2) {
            in[i] = (int32_t)(random_between(0, INT32_MAX) / divisors[d] * divisors[d]);
            in[i + 1] = in[i] ? in[i] - 1 : 1;
        }
        arguments a = {in, out, .divisor = ig_cuda_divisor(divisors[d])};
        assert_ok(run_kernel(source, grid_for(256), a, sizeof in, sizeof out));
        for (int i = 0; i < 256; i++) assert_int_equal(out[i], in[i] / divisors[d]);
    }
}

static void reductions_reach_every_thread_and_keep_nan(void **state) {
    (void)state;
    enum { THREADS = 96 };
    const char *source = kernel_source("float", "float", "",
                                       "float x = a.in[i];\n"
                                       "float results[] = {block_sum(x), block_sum(2 * x),\n"
                                       "                   block_max(x), warp_sum<4>(x)};\n"
                                       "store_floats<4>(a.out + 4 * i, results);");
    float in[2 * THREADS], out[2 * THREADS][4];
    for (int i = 0; i < 2 * THREADS; i++) in[i] = i == THREADS + 40 ? NAN : (float)i;
    assert_ok(run_kernel(source, (ig_grid){{2}, .threads = THREADS}, (arguments){in, .out = out},
                         sizeof in, sizeof out));
    for (int i = 0; i < THREADS; i++) {
        float wanted[] = {4560, 9120, THREADS - 1, (float)(4 * (i - i % 4) + 6)};
        assert_memory_equal(out[i], wanted, sizeof wanted);
        assert_true(isnan(out[THREADS + i][2]));
    }
}

/* ---- Programs ---- */

static bool agrees(float found, float wanted) {
    if (isnan(wanted)) return isnan(found);
    return found == wanted ||
           (isfinite(wanted) && fabsf(found - wanted) <= 2e-6F * fmaxf(fabsf(wanted), 0.5F));
}

static void emit_case(ig_source *source, int number, const ig_program *program) {
    test_layer *layer = new_layer(ig_fused_op("Elementwise"));
    ig_set_program(layer->node, program);
    ig_emit_program(source, ig_format(&arena, "program_%d", number), layer->node);
    free_layer(layer);
}

static void programs_agree_with_the_interpreter(void **state) {
    (void)state;
    static const float values[] = {0,  -0.0F, 1,   -1,   0.5F,  2.5F,     -3.5F,     0.1F, 1e-6F,
                                   10, -20,   100, -100, 1e30F, INFINITY, -INFINITY, NAN};
    enum { VALUES = IG_COUNT_OF(values), COUNT = VALUES * VALUES, PROGRAMS = IG_P_COUNT + 1 };
    static ig_program programs[PROGRAMS];
    ig_source helpers = {.arena = &arena}, body = {.arena = &arena};
    ig_emit(&body, "if (i >= a.count) return;\n");
    for (int p = 0; p < PROGRAMS; p++) {
        programs[p] = (ig_program){4, {{.a = 0}, {.a = 1}, {.a = 2}, {p, 0, 1, 2, 0.3F, 0.6F}}};
        /* 0.1 * 10 - 1 is 0 only if the product is rounded. */
        if (p == IG_P_COUNT)
            programs[p] = (ig_program){6,
                                       {{.a = 0},
                                        {.a = 1},
                                        {IG_P_MUL, .b = 1},
                                        {IG_P_CONST, .alpha = 1},
                                        {IG_P_SUB, 2, .b = 3},
                                        {IG_P_NOT, .a = 4}}};
        emit_case(&helpers, p, &programs[p]);
        ig_emit(&body, "a.out[i * %d + %d] = program_%d(a.in + 3 * i);\n", PROGRAMS, p, p);
    }
    static float in[COUNT][3], out[COUNT][PROGRAMS];
    for (int i = 0; i < COUNT; i++)
        memcpy(in[i], (float[]){values[i / VALUES], values[i % VALUES], 7}, sizeof in[i]);
    assert_ok(
        run_kernel(kernel_source("float", "float", ig_source_text(&helpers), ig_source_text(&body)),
                   grid_for(COUNT), (arguments){in, out, .count = COUNT}, sizeof in, sizeof out));
    for (int i = 0; i < COUNT * PROGRAMS; i++) {
        const float *operands = in[i / PROGRAMS];
        float found = out[i / PROGRAMS][i % PROGRAMS];
        float wanted = ig_run_program(&programs[i % PROGRAMS], operands);
        if (!agrees(found, wanted))
            fail_msg("program %d of %g and %g gives %.9g, expected %.9g", i % PROGRAMS, operands[0],
                     operands[1], found, wanted);
    }
}

/* ---- Launching ---- */

static void a_launch_may_use_all_shared_memory_and_no_more(void **state) {
    (void)state;
    const char *source = kernel_source("int32_t", "int32_t", "",
                                       "int32_t *last = dynamic_shared<int32_t>() + a.count - 1;\n"
                                       "if (i == 0) *last = *a.in;\n"
                                       "__syncthreads();\n"
                                       "if (i == 255) *a.out = *last;");
    size_t limit = ig_cuda_shared_limit(gpu_backend());
    int32_t in = 42, out = 0;
    arguments a = {&in, &out, .count = (int64_t)(limit / sizeof in)};
    assert_ok(run_kernel(source, (ig_grid){{1}, 256, limit}, a, sizeof in, sizeof out));
    assert_int_equal(out, 42);
    assert_fails(run_kernel(source, (ig_grid){{1}, 256, limit + 4}, a, sizeof in, sizeof out),
                 "bytes of shared memory");
    assert_fails(run_kernel(source, (ig_grid){{1, 65536}, 256, limit}, a, sizeof in, sizeof out),
                 "65536 blocks on axis 1");
}

static void the_first_fault_is_reported_once_with_its_node(void **state) {
    (void)state;
    static const ig_node nodes[2];
    ig_launch launch = open_launch(kernel_source(
        "char", "char", "", "if (i) report_fault(a.fault, IG_FAULT_INDEX, a.count);"));
    for (int i = 0; i < 2; i++) {
        launch.node = &nodes[i];
        arguments a = {.count = -7 - i, .fault = ig_cuda_fault(&launch)};
        assert_ok(ig_cuda_launch(&launch, 0, grid_for(512), &a, sizeof a));
    }
    const ig_device_calls *calls = launch.backend->calls;
    const ig_node *culprit;
    assert_fails(calls->synchronize(launch.stream, &culprit), "index -7 is out of range");
    assert_ptr_equal(culprit, &nodes[0]);
    assert_ok(calls->synchronize(launch.stream, &culprit));
    assert_null(culprit);
    calls->close_stream(launch.stream);
}

static void a_graph_runs_at_each_replay(void **state) {
    (void)state;
    ig_launch launch = {.backend = gpu_backend()};
    const ig_device_calls *calls = launch.backend->calls;
    launch.code = gpu_code(kernel_source("char", "int32_t", "", "a.out[i] += a.count;"));
    assert_ok(calls->open_stream(launch.backend, &launch.stream));
    void *memory, *graph;
    assert_ok(calls->allocate(launch.backend, IG_PINNED_MEMORY, sizeof(int32_t), &memory));
    int32_t *total = memory;
    *total = 0;
    arguments a = {.out = total, .count = 5};
    assert_ok(calls->begin_capture(launch.stream));
    assert_ok(ig_cuda_launch(&launch, 0, (ig_grid){.threads = 1}, &a, sizeof a));
    assert_ok(calls->end_capture(launch.stream, &graph));
    for (int i = 0; i < 3; i++) assert_ok(calls->replay(launch.stream, graph));
    assert_ok(calls->synchronize(launch.stream, NULL));
    assert_int_equal(*total, 15);
    calls->destroy_graph(launch.backend, graph);
    calls->release(launch.backend, IG_PINNED_MEMORY, memory);
    calls->close_stream(launch.stream);
}

static void absent_cards_and_memory_are_errors(void **state) {
    (void)state;
    const ig_backend *backend = gpu_backend(), *other;
    assert_fails(ig_cuda_backend(99, &other), "there is no GPU 99");
    assert_ok(ig_cuda_backend(0, &other));
    assert_ptr_equal(other, backend);
    void *memory;
    ig_status status = backend->calls->allocate(backend, IG_DEVICE_MEMORY, 1ULL << 50, &memory);
    assert_int_equal(ig_status_code(status), IG_NO_MEMORY);
    assert_fails(status, "cannot allocate GPU memory");
}

/* ---- The tactic checks, on a Neg with planted faults ---- */

static const struct {
    const char *body, *symptom;
} negations[] = {
    {"if (i < a.count) a.out[i] = -a.in[i];", NULL},
    {"if (i < a.count - 1) a.out[i] = -a.in[i];", "element 63"},
    {"if (i < a.count) a.out[i] = -1.0001f * a.in[i];", "expected"},
    {"if (i < a.count && is_aligned(a.in, 16) && is_aligned(a.out, 16)) a.out[i] = -a.in[i];",
     "misaligned"},
    {"if (i <= a.count) a.out[i] = -a.in[0];", "dense: cannot"},
};

static const char *negation_source(const ig_tactic *tactic, const ig_node *node,
                                   const ig_backend *backend, ig_arena *scratch) {
    (void)node, (void)backend, (void)scratch;
    return kernel_source("float", "float", "", negations[tactic->variant[0]].body);
}

static ig_status run_negation(const ig_launch *launch) {
    arguments a = {launch->in[0]->data, launch->out[0]->data, .count = ig_count(launch->in[0])};
    return ig_cuda_launch(launch, 0, grid_for(a.count), &a, sizeof a);
}

static ig_status try_negation(int variant, uint32_t strided) {
    ig_tactic tactic = {"negation", .variant = {variant}, .strided_inputs = strided,
                        .source = negation_source, .run = run_negation};
    test_layer *layer = new_layer(ig_find_op(IG_ONNX_DOMAIN, "Neg"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(4, 16));
    finish_layer(layer);
    const ig_tensor *expected[LAYER_MAX_PORTS] = {0};
    assert_ok(ig_interpret_node(&layer->arena, layer->node, layer->inputs, expected));
    ig_status status = try_gpu_tactic(layer, &tactic, expected);
    free_layer(layer);
    return status;
}

static void the_checks_find_planted_faults(void **state) {
    (void)state;
    gpu_backend();
    assert_ok(try_negation(0, 0));
    assert_fails(try_negation(0, IG_ALL_PORTS), "strided");
    /* The last is an overrun, which a card does not notice and after which CUDA is unusable. */
    int count = (int)IG_COUNT_OF(negations) - !gpu_is_simulated();
    for (int i = 1; i < count; i++) assert_fails(try_negation(i, 0), negations[i].symptom);
    if (!gpu_is_simulated()) return;
    /* The fault is what later calls report, even if the context can no longer be entered. */
    void *event;
    assert_fails(gpu_backend()->calls->create_event(gpu_backend(), &event), "ILLEGAL_ADDRESS");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_byte_floats_round_to_nearest_even),
        cmocka_unit_test(divide_is_exact),
        cmocka_unit_test(reductions_reach_every_thread_and_keep_nan),
        cmocka_unit_test(programs_agree_with_the_interpreter),
        cmocka_unit_test(a_launch_may_use_all_shared_memory_and_no_more),
        cmocka_unit_test(the_first_fault_is_reported_once_with_its_node),
        cmocka_unit_test(a_graph_runs_at_each_replay),
        cmocka_unit_test(absent_cards_and_memory_are_errors),
    };
    const struct CMUnitTest harness_tests[] = {cmocka_unit_test(the_checks_find_planted_faults)};
    return RUN_GPU_TESTS(tests, 0) | RUN_GPU_TESTS(harness_tests, 75);
}
