/* Engines that stand beside another for a while, to try its model on other terms. */
#ifndef IG_API_TWIN_H
#define IG_API_TWIN_H

#include "builder/builder.h"
#include "runtime/engine.h"

/* The plan becomes the engine's only one, and its source is known to be whole. */
ig_status ig_adopt_plan(ig_engine *engine, ig_plan_image *plan);
/* The twin has the build's settings and back end, borrows the engine's source, logs nothing and
 * ends with `arena`. Its plan lives in `plan_arena`. */
ig_status ig_make_twin(const ig_engine *engine, ig_build build, ig_arena *arena,
                       ig_arena *plan_arena, ig_engine **twin);

#endif
