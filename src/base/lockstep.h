/* Work in many short turns, each of which needs all of the one before. */
#ifndef IG_BASE_LOCKSTEP_H
#define IG_BASE_LOCKSTEP_H

#include <stdint.h>

enum { IG_MAX_PARTS = 64 };

typedef void (*ig_turn_fn)(const void *job, int64_t turn, int part);

/* Runs every part of turn 0, then every part of turn 1, and so on, with at most one thread for each
 * part. Between turns the threads meet far more cheaply than by a call of ig_parallel for each. */
void ig_lockstep(int threads, int parts, int64_t turns, ig_turn_fn run, const void *job);

#endif
