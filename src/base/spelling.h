/* Finding the name that a user may have meant. */
#ifndef IG_BASE_SPELLING_H
#define IG_BASE_SPELLING_H

#include "base/arena.h"

/* Starts as {typed}. */
typedef struct ig_guess {
    const char *typed;
    const char *best; /* NULL while no name has come close */
    size_t slips;
} ig_guess;

/* Keeps the name if it is close to what was typed, and the closest so far. */
void ig_consider_name(ig_guess *guess, const char *name);
/* The end of a message: " (did you mean 'x'?)", or "". */
const char *ig_suggestion(ig_arena *arena, const ig_guess *guess);

#endif
