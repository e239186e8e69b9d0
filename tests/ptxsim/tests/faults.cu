// Kernels for test_faults.c, for 64 threads. Each is correct when `bug` is 0, and wrong when it
// is 1.
#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int bug)
#define T threadIdx.x

KERNEL(read_after_write) {
    __shared__ int values[64];
    values[T] = in[T];
    if (!bug) __syncthreads();
    out[T] = values[T % 32];
}

// The reader runs first here, so the result is right by luck.
KERNEL(write_after_read) {
    __shared__ int values[64];
    values[T] = in[T];
    __syncthreads();
    out[T] = values[32 + T % 32];
    __syncwarp();
    if (!bug) __syncthreads();
    values[T] = 1;
    __syncthreads();
    out[T] += values[0];
}

KERNEL(two_writers) {
    __shared__ int flag;
    flag = bug ? T : 1;
    __syncthreads();
    out[T] = flag;
}

KERNEL(within_a_warp) {
    __shared__ short values[64];
    values[T] = in[T];
    if (!bug) __syncwarp();
    out[T] = values[T ^ 1];
}

KERNEL(reads_then_update) {
    __shared__ volatile int values[64];
    values[T] = in[T];
    __syncwarp();
    int neighbour = values[T ^ 1];
    if (!bug) __syncwarp();
    values[T] = values[T] + neighbour + 1;
}

KERNEL(broadcast_vector) {
    __shared__ int4 values[16];
    reinterpret_cast<int *>(values)[T] = in[T];
    __syncthreads();
    int4 shared_by_four = values[T / 4];
    out[T] = shared_by_four.x + shared_by_four.y + shared_by_four.z + shared_by_four.w;
    if (!bug) __syncwarp();
    if (T % 4 == 0) reinterpret_cast<volatile int *>(values)[T] = 1;
}

KERNEL(atomic_and_read) {
    __shared__ int total;
    total = 0;
    __syncthreads();
    atomicAdd(&total, T);
    if (!bug) __syncthreads();
    out[T] = total;
}

KERNEL(uninitialised) {
    __shared__ int values[64];
    if (T >= bug) values[T] = in[T];
    __syncthreads();
    out[T] = values[63 - T];
}

KERNEL(global_overrun) {
    out[T] = in[T + bug];
}

KERNEL(global_underrun) {
    (out - bug)[T] = 1;
}

KERNEL(shared_overrun) {
    __shared__ int first[64], second[64];
    first[T + bug] = second[T] = in[T];
    __syncthreads();
    out[T] = first[63 - T] + second[63 - T];
}

KERNEL(local_overrun) {
    volatile int values[4];
    for (int i = 0; i < 4; i++) values[(i + T) % 4] = i;
    out[T] = values[T % 4 + bug];
}

KERNEL(misaligned_store) {
    if (T < 8) reinterpret_cast<int4 *>(out + bug)[T] = make_int4(1, 2, 3, 4);
}

KERNEL(warps_diverge) {
    if (bug && T < 32)
        asm volatile("bar.sync 0; // One warp.");
    else
        asm volatile("bar.sync 0; // The other.");
}

KERNEL(named_barrier) {
    __shared__ int values[64];
    values[T] = in[T];
    asm volatile("bar.sync %0, %1;" ::"r"(T / 32 + 1), "r"(32 << bug) : "memory");
    out[T] = values[T ^ 1];
}

// Holds 96 values at once, so 1024 threads cannot have enough registers.
KERNEL(many_registers) {
    int values[96];
#pragma unroll
    for (int i = 0; i < 96; i++) values[i] = static_cast<const volatile int *>(in)[i % 64];
#pragma unroll
    for (int i = 0; i < 96; i++) static_cast<volatile int *>(out)[i % 64] = values[95 - i];
}

KERNEL(lanes_diverge) {
    if (bug && T % 2) out[T] = __shfl_sync(0xffffffff, in[T], 0);
    __syncthreads();
}

KERNEL(wrong_mask) {
    out[T] = __shfl_sync(0xffffffff << bug, in[T], 1);
}

KERNEL(traps) {
    if (bug && T == 37) __trap();
}

KERNEL(partial_warp) {
    if (T < bug) return;
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4}, {%4},"
        " {%4, %4, %4, %4};"
        : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
        : "r"(in[T]));
}

KERNEL(short_wait) {
    __shared__ int stages[2][64];
    for (int i = 0; i < 2; i++)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(
                         unsigned(__cvta_generic_to_shared(&stages[i][T]))),
                     "l"(in + T)
                     : "memory");
    if (bug)
        asm volatile("cp.async.wait_group 2;" ::: "memory");
    else
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    out[T] = stages[0][63 - T];
}

KERNEL(wait_without_barrier) {
    __shared__ int values[64];
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::"r"(
                     unsigned(__cvta_generic_to_shared(&values[T]))),
                 "l"(in + T)
                 : "memory");
    out[T] = values[T ^ bug];
}
