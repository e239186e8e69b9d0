/* Keeps concurrent callers from crowding the CPUs. More runs at once than there are CPUs gain no
 * throughput, and make each long one take several times longer. */
#ifndef IG_BASE_TURNS_H
#define IG_BASE_TURNS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The caller's own, from taking it to ending it. */
typedef struct ig_turn {
    const void *queue;
    bool running;
    pthread_cond_t called;
    struct ig_turn *next;
} ig_turn;

/* Waits until fewer earlier turns of the same `queue` are left than there are CPUs. Since those may
 * never end, it gives up waiting after a second, or once `cancelled` is set. */
void ig_take_turn(ig_turn *turn, const void *queue, const atomic_bool *cancelled);
void ig_end_turn(ig_turn *turn);

/* How many of `threads` one caller can use without taking the CPUs of other running turns. */
int ig_fair_threads(int threads);

#endif
