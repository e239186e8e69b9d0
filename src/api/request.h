/* One call that makes an engine, and the steps that building and loading share. */
#ifndef IG_API_REQUEST_H
#define IG_API_REQUEST_H

#include "api/options.h"
#include "api/timings.h"
#include "runtime/engine.h"

typedef struct ig_request {
    ig_status (*fill)(struct ig_request *);
    const ig_options *options;
    const char *path; /* of the file, or NULL if it is in memory */
    ig_bytes memory;
    const char *folder;
    const ig_engine_image *earlier; /* for a refit */
    ig_engine *engine;
    ig_engine *cached; /* if not NULL, it takes the engine's place */
    bool rebuilt;      /* the file had no plan that fits */
    ig_arena scratch;
    ig_timings *timings;
} ig_request;

/* ---- engine.c ---- */

/* Sets up an empty engine, and has the request's `fill` give it a source and a plan. */
ig_status ig_make_engine(ig_request r, ig_engine **engine);

/* ---- plans.c ---- */

/* A build of the engine's source, with its settings, that reports to the caller. */
ig_build ig_requested_build(const ig_request *r, const ig_backend *backend, int level);
ig_status ig_build_and_open(ig_request *r, int level);
/* For shapes that fail the plan's guard. */
ig_status ig_build_fallback(const ig_engine *engine, ig_arena *arena, ig_plan_image *plan);
/* The source is not read, or checked, until it is needed. */
ig_status ig_check_engine_source(const ig_engine *engine);
/* Whether INGOT_SKIP_CHECK is set. */
bool ig_skips_checks(void);
/* These two do nothing unless the open plan is a GPU's. */
ig_status ig_check_against_cpu(ig_request *r);
ig_status ig_keep_fastest(ig_request *r, int level);
/* They follow the plan that was built for this machine, and nothing runs them. */
ig_status ig_add_target_plans(const ig_request *r);

#endif
