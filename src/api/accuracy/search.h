/* Finding the few layers that do most of the harm, in about 3 log2(layers) trials. */
#ifndef IG_API_ACCURACY_SEARCH_H
#define IG_API_ACCURACY_SEARCH_H

#include "base/arena.h"

typedef struct ig_search {
    size_t count;         /* of layers, which are in the order of execution */
    const double *priors; /* a guess at each one's share of the harm, in any unit */
    double aim;
    double none_wide, all_wide; /* the errors at the two ends: above the aim, and not */
    ig_status (*measure)(void *user, const bool *wide, double *error);
    void *user;
} ig_search;

/* Sets `wide`, which starts all false, to a choice whose measured error meets the aim. */
ig_status ig_search_layers(ig_arena *arena, const ig_search *search, bool *wide);

#endif
