// Whole kernels against the host: warps, blocks, spaces and fragments. These also run on a card.
#include "harness.h"

#include <string.h>

static CUfunction kernel_named(const char *name) {
    return load_kernel(compile_file("kernels.cu"), name);
}

// `out` is both the output's first contents and its last.
static void run_on(const char *name, unsigned blocks, unsigned threads, const void *in,
                   size_t in_size, void *out, size_t out_size) {
    CUdeviceptr results = upload(out, out_size);
    assert_cuda(run_kernel(kernel_named(name), blocks, threads, upload(in, in_size), results,
                           (int)in_size));
    assert_cuda(cuMemcpyDtoH_v2(out, results, out_size));
}

static int small_random(void) {
    return (int)(next_random() >> 60) - 8;
}

static void test_warp_exchanges(void **state) {
    (void)state;
    int in[32], out[32][16] = {{0}};
    uint32_t odd = 0;
    for (int i = 0; i < 32; i++) {
        in[i] = 2 * (i * 7 % 32) - 20 + (i % 3 == 2);
        odd |= (uint32_t)(in[i] & 1) << i;
    }
    run_on("warp_exchanges", 1, 32, in, sizeof in, out, sizeof out);
    for (int i = 0; i < 32; i++) {
        const int expected[] = {
            in[i / 16 * 16 + 3 * i % 16],
            in[i % 8 < 3 ? i : i - 3],
            in[i < 27 ? i + 5 : i],
            in[i ^ 9],
            (int)odd,
            1,
            (int)(in[i] & 1 ? odd : ~odd),
            in[i] & 1 ? in[2] : 0,
            device_architecture() >= 80 ? -20 : 0,
        };
        assert_memory_equal(out[i], expected, sizeof expected);
    }
}

static void test_barriers_and_atomics(void **state) {
    (void)state;
    int in[102], out[3] = {0}, expected[3] = {0, 0, sizeof in};
    for (size_t i = 0; i < COUNT(in); i++) in[i] = small_random();
    for (int t = 0; t < 96; t++) {
        int sum = 0;
        for (int i = 0; i < t % 7; i++) sum += in[t + i];
        expected[0] += 3 * sum;
        expected[1] += sum > 0;
    }
    run_on("block_sums", 3, 96, in, sizeof in, out, sizeof out);
    assert_memory_equal(out, expected, sizeof out);
}

static void test_spaces(void **state) {
    (void)state;
    struct {
        char tag;
        long long steps[5];
        short last;
    } record = {3, {11, -12, 13, 14, 15}, 100};
    int8_t in[30];
    int out[12][30][4];
    for (int t = 0; t < 30; t++) in[t] = (int8_t)small_random();
    CUdeviceptr input = upload(in, sizeof in), output = zeros(sizeof out);
    void *arguments[] = {&record, &input, &output};
    assert_cuda(cuLaunchKernel(kernel_named("spaces"), 2, 3, 2, 5, 3, 2, 30 * sizeof(int), NULL,
                               arguments, NULL));
    assert_cuda(cuMemcpyDtoH_v2(out, output, sizeof out));
    for (int block = 0; block < 12; block++)
        for (int t = 0; t < 30; t++) {
            int i = t % 5, expected[] = {block + 103, in[t] * i, (int)record.steps[i], i * i};
            assert_memory_equal(out[block][t], expected, sizeof expected);
        }
}

static void test_ldmatrix(void **state) {
    (void)state;
    uint16_t in[4][8][8], out[32][2][4][2] = {{{{0}}}};
    for (int i = 0; i < 256; i++) in[i / 64][i / 8 % 8][i % 8] = (uint16_t)(1000 + i);
    run_on("load_matrices", 1, 32, in, sizeof in, out, sizeof out);
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 8; i++) {
            int matrix = i / 2, element = i % 2, row = lane / 4, column = lane % 4 * 2 + element;
            assert_int_equal(out[lane][0][matrix][element], in[matrix][row][column]);
            assert_int_equal(out[lane][1][matrix][element], in[matrix][column][row]);
        }
}

// Encodings of small integers.
static uint32_t as_s8(int value) {
    return (uint32_t)value;
}

static uint32_t as_f32(int value) {
    float real = (float)value;
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

static uint32_t as_bf16(int value) {
    return as_f32(value) >> 16;
}

static uint32_t as_f16(int value) {
    uint32_t bits = as_f32(value);
    return value ? (bits >> 16 & 0x8000) | ((bits >> 13 & 0x3ffff) - (112 << 10)) : 0;
}

static bool multiplies(const char *kernel, uint32_t (*encode)(int), size_t element_size,
                       int depth) {
    uint32_t (*encode_sum)(int) = element_size == 1 ? as_s8 : as_f32;
    int values[24][32];
    uint8_t in[24][32] = {{0}};
    for (int row = 0; row < 24; row++)
        for (int k = 0; k < depth; k++) {
            uint32_t bits = encode(values[row][k] = small_random());
            memcpy(&in[row][k * element_size], &bits, element_size);
        }
    uint32_t out[16][8], expected[16][8];
    for (int m = 0; m < 16; m++)
        for (int n = 0; n < 8; n++) {
            int sum = small_random();
            out[m][n] = encode_sum(sum);
            for (int k = 0; k < depth; k++) sum += values[m][k] * values[16 + n][k];
            expected[m][n] = encode_sum(sum);
        }
    run_on(kernel, 1, 32, in, sizeof in, out, sizeof out);
    return memcmp(out, expected, sizeof out) == 0;
}

static void test_mma(void **state) {
    (void)state;
    assert_true(multiplies("product_f16_k8", as_f16, 2, 8));
    assert_false(multiplies("product_swapped", as_f16, 2, 8));
    assert_true(multiplies("product_s8_m8", as_s8, 1, 16));
    if (device_architecture() < 80) return;
    assert_true(multiplies("product_f16", as_f16, 2, 16));
    assert_true(multiplies("product_bf16", as_bf16, 2, 16));
    assert_true(multiplies("product_tf32", as_f32, 4, 8));
    assert_true(multiplies("product_s8", as_s8, 1, 32));
}

static void test_cp_async_fills_with_zeros(void **state) {
    (void)state;
    if (device_architecture() < 80) skip();
    enum { PRESENT = 805 };
    uint8_t in[64][16] = {{0}}, out[64][16] = {{0}};
    for (int i = 0; i < PRESENT; i++) in[i / 16][i % 16] = (uint8_t)(1 + i % 251);
    run_on("copy_async", 1, 64, in, PRESENT, out, sizeof out);
    for (int t = 0; t < 64; t++) assert_memory_equal(out[t], in[63 - t], 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_warp_exchanges),
        CONTEXT_TEST(test_barriers_and_atomics),
        CONTEXT_TEST(test_spaces),
        CONTEXT_TEST(test_ldmatrix),
        CONTEXT_TEST(test_mma),
        CONTEXT_TEST(test_cp_async_fills_with_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
