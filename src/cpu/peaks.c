/* Measures the most arithmetic that the cores can do, and how fast they can read memory. */
#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#define IG_ISA_NEON
#endif

#include "base/os.h"
#include "base/threads.h"
#include "cpu/cpu.h"
#include "cpu/peaks.h"
#include "cpu/vec.h"

/* Enough independent sums to hide the latency of any core's multiply-add. */
enum { SUMS = 12, TRIPS = 1 << 16, TASKS_PER_THREAD = 16, ARITHMETIC_ROUNDS = 12 };
/* The whole is larger than any cache that a process is likely to have to itself. */
enum { PIECE_BYTES = 2 << 20, PIECES = 128, STREAMS = 4, MEMORY_ROUNDS = 3 };
enum { PIECE_FLOATS = PIECE_BYTES / sizeof(float) };

/* Keeps the compiler from dropping the work that led to it. */
IG_INLINE void use(ig_vec result) {
    __asm__ volatile("" : : "m"(result));
}

static void multiply_and_add(void *factors, int64_t task, int worker) {
    (void)task, (void)worker;
    ig_vec sum[SUMS], factor = ig_load(factors);
    IG_EACH (i, SUMS) sum[i] = ig_splat((float)i);
    for (int trip = 0; trip < TRIPS; trip++)
        IG_EACH (i, SUMS) sum[i] = ig_fma(sum[i], factor, factor);
    IG_EACH (i, SUMS) use(sum[i]);
}

#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) static void on_avx2(void *factors, int64_t task, int worker) {
    (void)task, (void)worker;
    __m256 sum[SUMS], factor = _mm256_loadu_ps(factors);
    IG_EACH (i, SUMS) sum[i] = _mm256_set1_ps((float)i);
    for (int trip = 0; trip < TRIPS; trip++)
        IG_EACH (i, SUMS) sum[i] = _mm256_fmadd_ps(sum[i], factor, factor);
    IG_EACH (i, SUMS) use(_mm256_castps256_ps128(sum[i]));
}

__attribute__((target("avx512f"))) static void on_avx512(void *factors, int64_t task, int worker) {
    (void)task, (void)worker;
    __m512 sum[SUMS], factor = _mm512_loadu_ps(factors);
    IG_EACH (i, SUMS) sum[i] = _mm512_set1_ps((float)i);
    for (int trip = 0; trip < TRIPS; trip++)
        IG_EACH (i, SUMS) sum[i] = _mm512_fmadd_ps(sum[i], factor, factor);
    IG_EACH (i, SUMS) use(_mm512_castps512_ps128(sum[i]));
}
#endif

typedef struct arithmetic {
    ig_task_fn run;
    int lanes;
} arithmetic;

static arithmetic widest_arithmetic(void) {
#if defined(__x86_64__)
    const char *target = ig_cpu_backend(0)->target;
    if (strstr(target, "avx512")) return (arithmetic){on_avx512, 16};
    if (strstr(target, "avx")) return (arithmetic){on_avx2, 8};
#endif
    return (arithmetic){multiply_and_add, IG_LANES};
}

static void clear_piece(void *memory, int64_t piece, int worker) {
    (void)worker;
    memset((char *)memory + piece * PIECE_BYTES, 0, PIECE_BYTES);
}

/* One stream alone does not keep enough reads in flight. */
static void read_piece(void *memory, int64_t piece, int worker) {
    (void)worker;
    const float *data = (const float *)memory + piece * PIECE_FLOATS;
    ig_vec sum[STREAMS] = {0};
    for (int at = 0; at < PIECE_FLOATS / STREAMS; at += IG_LANES)
        IG_EACH (i, STREAMS) sum[i] += ig_load(data + i * (PIECE_FLOATS / STREAMS) + at);
    IG_EACH (i, STREAMS) use(sum[i]);
}

static double best_seconds(int rounds, int threads, int64_t count, ig_task_fn task, void *data) {
    double best = INFINITY;
    for (int round = 0; round < rounds; round++) {
        double start = ig_seconds();
        ig_parallel(threads, count, task, data);
        best = fmin(best, ig_seconds() - start);
    }
    return best;
}

ig_status ig_measure_cpu_peaks(int threads, double *operations, double *bytes) {
    size_t size = (size_t)PIECES * PIECE_BYTES;
    void *memory = ig_os_alloc(size);
    if (!memory) return ig_no_memory();
    ig_parallel(threads, PIECES, clear_piece, memory);
    *bytes = (double)size / best_seconds(MEMORY_ROUNDS, threads, PIECES, read_piece, memory);
    int64_t tasks = (int64_t)threads * TASKS_PER_THREAD;
    arithmetic widest = widest_arithmetic();
    *operations = 2.0 * widest.lanes * SUMS * TRIPS * (double)tasks /
                  best_seconds(ARITHMETIC_ROUNDS, threads, tasks, widest.run, memory);
    ig_os_free(memory);
    return IG_OK;
}
