/* Building an engine whose narrower types are calibrated, and held to an error budget. */
#ifndef IG_API_ACCURACY_ACCURACY_H
#define IG_API_ACCURACY_ACCURACY_H

#include "api/options.h"
#include "runtime/engine.h"

/* Builds and opens the engine's plan, by its settings as they then are. `is_measured` says that
 * the budget will compare its answers with the CPU's. */
typedef ig_status (*ig_plan_maker)(void *user, bool is_measured);

typedef struct ig_commission {
    ig_engine *engine; /* with its source, settings and back end */
    const ig_calibration_options *calibration;
    ig_build build; /* how the engine's plan is built */
    ig_plan_maker make_plan;
    void *user;
} ig_commission;

/* Has the plan made, perhaps several times, and leaves its findings in the engine's settings. */
ig_status ig_build_accurately(const ig_commission *commission);
/* Logs what the measured error is, or why the open plan's is not known. */
void ig_report_accuracy(const ig_engine *engine, bool rebuilt);

/* Whether the open plan has narrow types whose error was measured only on another. The notice of a
 * plan that was `rebuilt` on loading says so itself. */
bool ig_lacks_measurement(const ig_engine *engine);
void ig_report_unmeasured_target(const ig_engine *engine, const char *target);

#endif
