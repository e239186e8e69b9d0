/* Trying a GPU's engine beside the CPU's engine of the same model, on made-up inputs. */
#ifndef IG_API_SAMPLE_H
#define IG_API_SAMPLE_H

#include <ingot/ingot.h>

#include "api/random_inputs.h"
#include "runtime/engine.h"

typedef struct ig_sample {
    ig_arena *arena; /* owns the rest */
    ig_tensor_list inputs;
    ig_context *on_gpu, *on_cpu; /* with the inputs bound */
} ig_sample;

/* sample.c */

/* It ends with the arena. Made-up inputs get limits on memory and on loops. */
ig_status ig_new_sample_context(ig_arena *arena, const ig_engine *engine, bool is_made_up,
                                ig_context **context);
/* A sequence gets its tensor as its one item, and NULL leaves an input absent. */
ig_status ig_bind_sample(ig_context *context, ig_tensor_list inputs);
/* Finds inputs that the model accepts, at the shapes of `role`, and runs them on the CPU. Without
 * such shapes, IG_SHAPE_MIN takes small ones. If there are none, it says that it cannot `purpose`,
 * and leaves the contexts NULL. */
ig_status ig_find_sample(ig_arena *arena, const ig_engine *cpu, ig_shape_role role,
                         const ig_logger *log, const char *purpose, ig_sample *sample);
/* The same, and binds them on the GPU too. */
ig_status ig_make_sample(ig_arena *arena, const ig_engine *gpu, const ig_engine *cpu,
                         ig_shape_role role, const char *purpose, ig_sample *sample);
/* Times both, copies included, and says which won. With no sample, the GPU does. */
ig_status ig_race(ig_arena *arena, const ig_engine *gpu, const ig_engine *cpu, bool *cpu_won);

/* check.c */

/* Fails, naming the output, if the GPU's answer is not the CPU's. */
ig_status ig_check_answers(ig_arena *arena, const ig_engine *gpu, const ig_engine *cpu);

#endif
