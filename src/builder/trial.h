/* Trying tactics on one layer, at its estimated shapes, with its real weights and random inputs.
 * All memory comes from the trial's arena. */
#ifndef IG_BUILDER_TRIAL_H
#define IG_BUILDER_TRIAL_H

#include "builder/builder.h"

typedef struct ig_trial {
    const ig_build *build;
    ig_arena *arena;
    const ig_node *node;
    bool cold_weights;
    const ig_tensor **in;
    ig_tensor **out;
    ig_buffer *scratch;
} ig_trial;

/* One tactic, ready to run. */
typedef struct ig_contender {
    const ig_tactic *tactic;
    double cost;
    double seconds; /* its best time so far */
    ig_launch launch;
    size_t packed_bytes;
} ig_contender;

/* Makes the tensors. False if the estimates give the layer no valid shapes of a size to try. */
bool ig_begin_trial(ig_trial *trial);
/* Packs and prepares. */
void ig_enter_trial(ig_trial *trial, ig_contender *contender);
/* Runs it once. */
ig_status ig_time_contender(const ig_trial *trial, ig_contender *contender);
/* Whether it agrees with the reference kernel at sampled positions of the output. */
ig_status ig_check_contender(ig_trial *trial, const ig_contender *contender, bool *agrees);

#endif
