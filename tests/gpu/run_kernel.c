/* run_kernel SOURCE THREADS INPUT OUTPUT
 *
 * Runs one block of a kernel whose argument is an address, on a copy of the input file, and writes
 * out what it leaves there. Like the tests, it uses the simulator or a card. */
#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "cuda/kernel.h"
#include "support/gpu.h"

static char **arguments;

static void run(void **state) {
    (void)state;
    ig_arena arena = {0};
    ig_bytes source, input;
    assert_ok(ig_map_file(&arena, arguments[1], &source));
    assert_ok(ig_map_file(&arena, arguments[3], &input));
    ig_launch launch = {.backend = gpu_backend()};
    launch.code = gpu_code(ig_text(&arena, source.data, source.size));
    const ig_device_calls *calls = launch.backend->calls;
    void *memory, *output = ig_alloc_data(&arena, input.size);
    ig_grid grid = {.threads = (int)strtol(arguments[2], NULL, 10)};
    assert_ok(calls->open_stream(launch.backend, &launch.stream));
    assert_ok(calls->allocate(launch.backend, IG_DEVICE_MEMORY, input.size, &memory));
    assert_ok(calls->copy(launch.stream, IG_TO_DEVICE, memory, input.data, input.size));
    assert_ok(ig_cuda_launch(&launch, 0, grid, &memory, sizeof memory));
    assert_ok(calls->copy(launch.stream, IG_TO_HOST, output, memory, input.size));
    assert_ok(calls->synchronize(launch.stream, NULL));
    assert_ok(ig_write_file(arguments[4], &(ig_bytes){output, input.size}, 1));
    calls->release(launch.backend, IG_DEVICE_MEMORY, memory);
    calls->close_stream(launch.stream);
    ig_arena_free(&arena);
}

int main(int count, char **values) {
    if (count != 5) {
        fputs("usage: run_kernel SOURCE THREADS INPUT OUTPUT\n", stderr);
        return 2;
    }
    arguments = values;
    const struct CMUnitTest steps[] = {cmocka_unit_test(run)};
    return cmocka_run_group_tests(steps, NULL, NULL);
}
