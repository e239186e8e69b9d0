/* The limits of control groups, read from files like the kernel's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/linux/machine.h"
#include "base/os.h"
#include "support/check.h"

enum { MEMORY = 1 << 30, CPUS = 8 };

static ig_arena arena;
static char group[] = "/tmp/ingot-group-XXXXXX";

static void remove_path(void *path) {
    assert_int_equal(remove(path), 0);
}

static const char *path_to(const char *name) {
    char *path = ig_format(&arena, "%s/%s", group, name);
    if (ig_is_missing(path)) ig_arena_defer(&arena, remove_path, path);
    return path;
}

static void set(const char *name, const char *text) {
    assert_ok(ig_write_file(path_to(name), &(ig_bytes){text, strlen(text)}, 1));
}

static void assert_limits(int64_t memory, int64_t cpus) {
    ig_groups groups = {.list = ig_format(&arena, "%s/list", group), .mount = group};
    assert_int_equal(ig_memory_of_groups(groups, MEMORY), memory);
    assert_int_equal(ig_cpus_of_groups(groups, CPUS), cpus);
}

static void with_no_group_the_machine_is_the_limit(void **state) {
    (void)state;
    assert_limits(MEMORY, CPUS);
}

static void version_2_is_obeyed(void **state) {
    (void)state;
    set("list", "0::/\n");
    set("memory.max", "268435456\n");
    set("cpu.max", "250000 100000\n");
    assert_limits(1 << 28, 3);
    set("memory.max", "8589934592\n");
    set("cpu.max", "1600000 100000\n");
    assert_limits(MEMORY, CPUS);
    set("memory.max", "max\n");
    set("cpu.max", "max 100000\n");
    assert_limits(MEMORY, CPUS);
}

static void the_least_of_nested_groups_holds(void **state) {
    (void)state;
    set("list", "0::/slice/job:1\n");
    ig_make_folders(&arena, path_to("slice"));
    ig_make_folders(&arena, path_to("slice/job:1"));
    set("slice/memory.max", "268435456\n");
    set("slice/job:1/memory.max", "536870912\n");
    set("slice/cpu.max", "400000 100000\n");
    set("slice/job:1/cpu.max", "200000 100000\n");
    assert_limits(1 << 28, 2);
    set("list", "0::/other\n");
    assert_limits(MEMORY, CPUS);
}

/* As in a container, whose groups are mounted without the path that leads to them. */
static void version_1_is_obeyed(void **state) {
    (void)state;
    set("list", "3:cpuset:/\n2:memory:/docker/a\n1:cpuacct,cpu:/docker/a\n0::/\n");
    ig_make_folders(&arena, path_to("memory"));
    ig_make_folders(&arena, path_to("cpuacct,cpu"));
    set("memory/memory.limit_in_bytes", "268435456\n");
    set("cpuacct,cpu/cpu.cfs_quota_us", "50000\n");
    set("cpuacct,cpu/cpu.cfs_period_us", "100000\n");
    assert_limits(1 << 28, 1);
    set("memory/memory.limit_in_bytes", "9223372036854771712\n");
    set("cpuacct,cpu/cpu.cfs_quota_us", "-1\n");
    assert_limits(MEMORY, CPUS);
}

static int empty_group(void **state) {
    (void)state;
    ig_arena_free(&arena);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_group_the_machine_is_the_limit),
        cmocka_unit_test_teardown(version_2_is_obeyed, empty_group),
        cmocka_unit_test_teardown(the_least_of_nested_groups_holds, empty_group),
        cmocka_unit_test_teardown(version_1_is_obeyed, empty_group)};
    if (!mkdtemp(group)) return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(group);
    return failures;
}
