/* Trying tactics on one layer, at its estimated shapes, with its real weights and random inputs.
 * All memory comes from the trial's arena. */
#ifndef IG_BUILDER_TRIAL_H
#define IG_BUILDER_TRIAL_H

#include "backend/scratch.h"
#include "builder/builder.h"

/* A stream on a device, and what timing needs there. */
typedef struct ig_bench ig_bench;

typedef struct ig_trial {
    const ig_build *build;
    ig_arena *arena;
    const ig_node *node;
    bool cold_weights;
    bool is_dry; /* nothing will run, so only the inputs that shapes follow from get data */
    const ig_tensor **in;
    ig_tensor **out;
    ig_scratch *scratch;
    ig_bench *bench; /* NULL on the CPU */
    ig_tensor **device_in, **device_out;
} ig_trial;

/* One tactic, ready to run. */
typedef struct ig_contender {
    const ig_tactic *tactic;
    double cost;    /* estimated seconds, with the rent */
    double rent;    /* the seconds that its weights' memory is deemed to be worth */
    double seconds; /* its best time so far */
    ig_launch launch;
    size_t packed_bytes;
} ig_contender;

/* The node, or a copy of it that has no epilogue. */
const ig_node *ig_without_epilogue(ig_arena *arena, const ig_node *node);
/* Makes the tensors. False if the estimates give the layer no valid shapes of a size to try. */
bool ig_begin_trial(ig_trial *trial);
/* The scratch memory that a tactic would ask for. */
size_t ig_scratch_needed(const ig_trial *trial, const ig_tactic *tactic);
/* Packs and prepares those whose tactic and packed_bytes are set. */
ig_status ig_enter_trial(ig_trial *trial, ig_contender *field, size_t count);
/* Runs it once. */
ig_status ig_time_contender(const ig_trial *trial, ig_contender *contender);
/* Whether it agrees with the reference kernel at sampled positions of the output. */
ig_status ig_check_contender(ig_trial *trial, const ig_contender *contender, bool *agrees);

/* Prepares it again, for fewer threads. */
void ig_limit_threads(const ig_trial *trial, ig_contender *contender, int threads);

/* ---- threads.c ---- */

bool ig_may_want_fewer_threads(const ig_build *build, const ig_node *node);
/* The most threads that a contender on the CPU gains from, or 0 for all. */
int ig_tune_threads(const ig_trial *trial, const ig_contender *winner);

/* ---- bench.c: what those do on a device ---- */

ig_status ig_open_bench(const ig_backend *backend, ig_arena *arena, bool cold_weights,
                        ig_bench **opened);
/* Compiles packed contenders together, moves them to the device and prepares them. */
ig_status ig_seat_contenders(ig_trial *trial, ig_contender *field, size_t count);
ig_status ig_time_on_bench(const ig_trial *trial, const ig_contender *contender, double *seconds);
/* Brings its first output back into the trial's. */
ig_status ig_run_on_bench(const ig_trial *trial, const ig_contender *contender);

#endif
