/* Finds the instruction sets that this CPU has. */
#include "cpu/cpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "cpu/narrow.h"
#include "cpu/peaks.h"

static void evict(const void *memory, size_t size) {
    enum { CACHE_LINE = 64 };
    for (size_t at = 0; at < size; at += CACHE_LINE) {
#if defined(__x86_64__)
        __builtin_ia32_clflush((const char *)memory + at);
#elif defined(__aarch64__)
        __asm__ volatile("dc civac, %0" : : "r"((const char *)memory + at) : "memory");
#endif
    }
    atomic_thread_fence(memory_order_seq_cst);
}

#define BACKEND(isa)                                                                               \
    {                                                                                              \
        .device = "cpu", .target = "cpu-" #isa, .place = IG_HOST,                                  \
        .families = ig_cpu_families_##isa, .evict = evict, .measure_peaks = ig_measure_cpu_peaks   \
    }

extern const ig_tactic *const ig_cpu_families_scalar[],
    *const ig_cpu_families_avx2[], *const ig_cpu_families_avx512[], *const ig_cpu_families_neon[];

/* Widest first: a CPU that can run one can run those after it. */
static const ig_backend backends[] = {
#if defined(__x86_64__)
    BACKEND(avx512),
    BACKEND(avx2),
#elif defined(__aarch64__)
    BACKEND(neon),
#endif
    BACKEND(scalar),
};

static size_t widest_supported(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 2;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return 1;
#endif
    return 0;
}

#if defined(__x86_64__)
static void lend_to_avx512(void) {
    ig_borrow_narrow_tactics(&backends[1], &backends[0]);
}
#endif

const ig_backend *ig_cpu_backend(size_t index) {
#if defined(__x86_64__)
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, lend_to_avx512);
#endif
    size_t first = widest_supported();
    const char *cap = getenv("INGOT_ISA");
    for (size_t i = first; cap && i < IG_COUNT_OF(backends); i++)
        if (strcmp(backends[i].target + strlen("cpu-"), cap) == 0) first = i;
    return index < IG_COUNT_OF(backends) - first ? &backends[first + index] : NULL;
}

bool ig_cpu_has_spare_adders(void) {
#if defined(__x86_64__)
    /* Zen 3 and later. */
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2") &&
           !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
#else
    return false;
#endif
}

#if defined(__x86_64__)
/* Remembered, since a virtual machine takes microseconds over each question. */
static bool has_avx_vnni(void) {
    static atomic_int known = -1;
    if (known < 0) {
        unsigned eax, ebx, ecx, edx;
        known = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI);
    }
    return known;
}
#endif

bool ig_cpu_has_dot_product(int vector_bytes) {
    const char *setting = getenv("INGOT_DOT_PRODUCT");
    if (setting && strcmp(setting, "0") == 0) return false;
#if defined(__x86_64__)
    if (vector_bytes == 64) return __builtin_cpu_supports("avx512vnni");
    return vector_bytes == 32 && has_avx_vnni();
#elif defined(__aarch64__)
    return vector_bytes == 16 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#else
    (void)vector_bytes;
    return false;
#endif
}
