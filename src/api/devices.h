/* Choosing an engine's device, and the plan of a file that suits it. */
#ifndef IG_API_DEVICES_H
#define IG_API_DEVICES_H

#include "runtime/engine.h"

/* Sets the engine's back end to one that a plan can be built for. `wanted` is a settings' device.
 */
ig_status ig_choose_device(ig_engine *engine, int wanted);

/* One of the engine's plans, or NULL, and the back end that it was made for. */
typedef struct ig_choice {
    const ig_plan_image *plan;
    const ig_backend *built_for;
} ig_choice;

/* Sets the engine's back end, and finds the plan to load for it. Where there is none, that back end
 * may be unable to compile. */
ig_status ig_choose_plan(ig_engine *engine, int wanted, bool strict, ig_choice *choice);

#endif
