/* Keeping the best k elements of a line, for TopK's reference kernel and its tactic. */
#ifndef IG_OPS_MATH_RANKING_H
#define IG_OPS_MATH_RANKING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define IG_KEY_SIGN ((uint64_t)1 << 63)

/* Keys are in the order of the values, which are not NaN. */
static inline uint64_t ig_real_key(double value) {
    if (value == 0) return IG_KEY_SIGN;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & IG_KEY_SIGN ? ~bits : bits | IG_KEY_SIGN;
}

/* The largest key wins, and the first of equals. */
typedef struct ig_candidate {
    uint64_t key;
    int64_t index;
} ig_candidate;

static inline bool ig_loses_to(ig_candidate a, ig_candidate b) {
    return a.key != b.key ? a.key < b.key : a.index > b.index;
}

/* Puts `item` at or below `at` in a heap whose root loses to all the others. */
static inline void ig_sift_down(ig_candidate *heap, int64_t size, int64_t at, ig_candidate item) {
    for (int64_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
        if (child + 1 < size) child += ig_loses_to(heap[child + 1], heap[child]);
        if (!ig_loses_to(heap[child], item)) break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

/* The first k elements must all be offered, in order: they fill the heap from its leaves up. */
static inline void ig_offer_candidate(ig_candidate *heap, int64_t k, ig_candidate next) {
    if (next.index < k)
        ig_sift_down(heap, k, k - 1 - next.index, next);
    else if (ig_loses_to(heap[0], next))
        ig_sift_down(heap, k, 0, next);
}

/* Turns the heap into a list with the winner first. */
static inline void ig_sort_candidates(ig_candidate *heap, int64_t k) {
    for (int64_t size = k - 1; size > 0; size--) {
        ig_candidate displaced = heap[size];
        heap[size] = heap[0];
        ig_sift_down(heap, size, 0, displaced);
    }
}

#endif
