/* The memory plan, on random lifetimes. */
#include "runtime/offsets.h"
#include "support/check.h"

enum { MOST_VALUES = 60, CROWD = 4000, MIB = 1 << 20 };

static ig_slot value(int64_t bytes, int born, int dies) {
    return (ig_slot){.tensor = ig_tensor_of(IG_UINT8, 1, &bytes), .born = born, .dies = dies};
}

static size_t checked_span(ig_slot *slots, size_t count) {
    ig_arena scratch = {0};
    ig_slot **roots = IG_NEW(&scratch, ig_slot *, count);
    for (size_t i = 0; i < count; i++) roots[i] = &slots[i];
    size_t span = ig_assign_offsets(&scratch, roots, count, IG_ALIGNMENT);
    ig_arena_free(&scratch);
    for (const ig_slot *a = slots; a < slots + count; a++) {
        size_t end = a->offset + ig_tensor_bytes(&a->tensor);
        assert_true(a->offset % IG_ALIGNMENT == 0 && end <= span);
        for (const ig_slot *b = a + 1; b < slots + count && b->born < a->dies; b++)
            assert_true(end == a->offset || !ig_count(&b->tensor) || end <= b->offset ||
                        b->offset + ig_tensor_bytes(&b->tensor) <= a->offset);
    }
    return span;
}

static int below(uint32_t *seed, int limit) {
    *seed = *seed * 1664525U + 1013904223U;
    return (int)((*seed >> 8) % (uint32_t)limit);
}

static void live_values_never_overlap(void **state) {
    (void)state;
    for (uint32_t round = 0, seed = 1; round < 300; round++) {
        ig_slot slots[MOST_VALUES];
        int64_t unit = round % 2 ? MIB + 3 : 50;
        for (int i = 0; i < MOST_VALUES; i++)
            slots[i] = value(below(&seed, 9) * unit, i / 2, i / 2 + 1 + below(&seed, 8));
        checked_span(slots, MOST_VALUES);
    }
}

static void thousands_may_be_live(void **state) {
    (void)state;
    static ig_slot slots[CROWD];
    uint32_t seed = 1;
    for (int i = 0; i < CROWD; i++)
        slots[i] = value(below(&seed, 500), i, i + 1 + below(&seed, CROWD / 2));
    checked_span(slots, CROWD);
    for (int i = 0; i < CROWD; i++) slots[i] = value(64, i, i < CROWD / 2 ? CROWD / 2 : CROWD);
    assert_int_equal(checked_span(slots, CROWD), 64 * CROWD / 2);
}

/* In the order of birth, the small one would leave a gap that is too narrow for the last. */
static void large_frames_waste_no_gap(void **state) {
    (void)state;
    ig_slot slots[] = {value(8 * MIB, 0, 2), value(MIB, 1, 3), value(9 * MIB, 2, 4)};
    assert_int_equal(checked_span(slots, IG_COUNT_OF(slots)), 10 * MIB);
}

static void a_branch_reuses_only_its_own_memory(void **state) {
    (void)state;
    static const ig_branch_lifetime lifetimes[] = {{1, 0, 2}, {1, 1, 3}, {1, 2, 4}, {2, 4, 6}};
    ig_arena scratch = {0};
    ig_slot slots[4], *roots[4];
    for (int i = 0; i < 4; i++) {
        slots[i] = value(64, 0, 6);
        slots[i].in_branch = lifetimes[i];
        roots[i] = &slots[i];
    }
    assert_int_equal(ig_assign_offsets(&scratch, roots, 4, IG_ALIGNMENT), 3 * 64);
    assert_int_equal(slots[2].offset, slots[0].offset);
    assert_int_equal(slots[3].offset, 2 * 64);
    ig_arena_free(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_values_never_overlap),
        cmocka_unit_test(thousands_may_be_live),
        cmocka_unit_test(large_frames_waste_no_gap),
        cmocka_unit_test(a_branch_reuses_only_its_own_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
