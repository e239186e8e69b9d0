/* The functions of a tactic whose kernel is generated. */
#ifndef IG_CUDA_GENERATOR_KERNEL_H
#define IG_CUDA_GENERATOR_KERNEL_H

#include "backend/backend.h"

/* The tactic's variant[0]. A tiled kernel transposes through shared memory. */
enum { IG_DIRECT_KERNEL, IG_TILED_KERNEL };

bool ig_generated_fits(const ig_tactic *tactic, const ig_node *node);
double ig_generated_cost(const ig_tactic *tactic, const ig_node *node, int units);
const char *ig_generated_source(const ig_tactic *tactic, const ig_node *node,
                                const ig_backend *backend, ig_arena *arena);
void ig_generated_prepare(ig_launch *launch, ig_arena *arena);
ig_status ig_generated_run(const ig_launch *launch);

#endif
