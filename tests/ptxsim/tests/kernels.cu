// Correct kernels, for test_kernels.c. Most take an input, an output and one integer.
#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int n)

constexpr unsigned ALL = 0xffffffff;

KERNEL(warp_exchanges) {
    int lane = threadIdx.x, value = in[lane], *results = out + 16 * lane;
    results[0] = __shfl_sync(ALL, value, 3 * lane, 16);
    results[1] = __shfl_up_sync(ALL, value, 3, 8);
    results[2] = __shfl_down_sync(ALL, value, 5);
    results[3] = __shfl_xor_sync(ALL, value, 9);
    unsigned odd = __ballot_sync(ALL, value & 1);
    results[4] = odd;
    results[5] = __any_sync(ALL, lane == 7) + 2 * __all_sync(ALL, lane != 7);
    results[6] = __match_any_sync(ALL, value & 1);
    if (value & 1) results[7] = __shfl_sync(odd, value, __ffs(odd) - 1);
#if __CUDA_ARCH__ >= 800
    results[8] = __reduce_min_sync(ALL, value);
#endif
}

// Lanes loop different numbers of times, and meet again at barriers.
KERNEL(block_sums) {
    __shared__ int sums[96], total;
    int t = threadIdx.x, sum = 0;
    if (t == 0) total = 0;
    for (int i = 0; i < t % 7; i++) sum += in[t + i];
    sums[t] = sum;
    int positive = __syncthreads_count(sum > 0);
    atomicAdd(&total, sums[95 - t]);
    __syncthreads();
    if (t != 40) return;
    atomicAdd(out, total);
    atomicMax(out + 1, positive);
    atomicCAS(out + 2, 0, n);
}

struct record {
    char tag;
    long long steps[5];
    short last;
};

__constant__ int squares[] = {0, 1, 4, 9, 16};

__device__ __noinline__ int2 read_both(const int *first, const int *second) {
    return *first < 0 ? make_int2(*second, *first) : make_int2(*first, *second);
}

// Reaches every space through generic pointers, in a three-dimensional launch.
extern "C" __global__ void spaces(record r, const signed char *in, int4 *out) {
    extern __shared__ int dynamic[];
    int t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z), local[5];
    for (int i = 0; i < 5; i++) local[i] = in[t] * i;
    dynamic[t] = block + r.tag + r.last;
    int2 both = read_both(&dynamic[t], &local[t % 5]);
    out[block * 30 + t] = make_int4(both.x, both.y, r.steps[t % 5], squares[t % 5]);
}

__device__ unsigned shared_address(const void *pointer) {
    return __cvta_generic_to_shared(pointer);
}

// Row i of the input is row i % 8 of matrix i / 8.
KERNEL(load_matrices) {
    __shared__ int4 rows[32];
    int lane = threadIdx.x, *r = out + 8 * lane;
    rows[31 - lane] = reinterpret_cast<const int4 *>(in)[lane];
    __syncwarp();
    unsigned address = shared_address(&rows[31 - lane]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address)
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[4]), "=r"(r[5]), "=r"(r[6]), "=r"(r[7])
                 : "r"(address)
                 : "memory");
}

// `in` holds 16 rows of A and then 8 columns of B, each of 8 words; `out` is C, and becomes D.
#define PRODUCT(name, form, sources)                                                               \
    KERNEL(name) {                                                                                 \
        int g = threadIdx.x / 4, t = threadIdx.x % 4, *c = out + 8 * g + 2 * t;                    \
        const int *a = in + 8 * g + t, *b = a + 128;                                               \
        asm("mma.sync.aligned." form " {%0, %1, %2, %3}, " sources ", {%0, %1, %2, %3};"           \
            : "+r"(c[0]), "+r"(c[1]), "+r"(c[64]), "+r"(c[65])                                     \
            : "r"(a[0]), "r"(a[64]), "r"(a[4]), "r"(a[68]), "r"(b[0]), "r"(b[4]));                 \
    }

PRODUCT(product_f16_k8, "m16n8k8.row.col.f32.f16.f16.f32", "{%4, %5}, {%8}")
PRODUCT(product_swapped, "m16n8k8.row.col.f32.f16.f16.f32", "{%5, %4}, {%8}")

// The upper and lower rows in turn.
KERNEL(product_s8_m8) {
    int g = threadIdx.x / 4, t = threadIdx.x % 4;
    for (int half = 0; half < 2; half++, g += 8)
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(out[8 * g + 2 * t]), "+r"(out[8 * g + 2 * t + 1])
            : "r"(in[8 * g + t]), "r"(in[128 + g % 8 * 8 + t]));
}

#if __CUDA_ARCH__ >= 800
#define FULL_DEPTH "{%4, %5, %6, %7}, {%8, %9}"
PRODUCT(product_f16, "m16n8k16.row.col.f32.f16.f16.f32", FULL_DEPTH)
PRODUCT(product_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", FULL_DEPTH)
PRODUCT(product_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", FULL_DEPTH)
PRODUCT(product_s8, "m16n8k32.row.col.s32.s8.s8.s32", FULL_DEPTH)

// Reverses the input's 16-byte pieces; the input has `n` bytes, and zeros stand for the rest.
KERNEL(copy_async) {
    __shared__ int4 pieces[64];
    int t = threadIdx.x, size = min(max(n - 16 * t, 0), 16);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(pieces + t)),
                 "l"(size ? in + 4 * t : in), "r"(size)
                 : "memory");
    asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    reinterpret_cast<int4 *>(out)[t] = pieces[63 - t];
}
#endif
