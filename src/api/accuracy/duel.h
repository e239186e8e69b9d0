/* Timing an engine with INT8 layers against one without, on the CPU. */
#ifndef IG_API_ACCURACY_DUEL_H
#define IG_API_ACCURACY_DUEL_H

#include "api/accuracy/regions.h"
#include "api/accuracy/study.h"

typedef struct ig_duel {
    ig_study *study;
    ig_tensor_list inputs;
    bool is_made_up;
    ig_context *contexts[IG_WIDTHS]; /* NULL for an engine that does not run the inputs */
} ig_duel;

/* Picks inputs and runs the wide engine on them. The duel ends with `arena`. */
ig_status ig_open_duel(ig_study *s, ig_arena *arena, const ig_engine *wide, ig_duel *duel);
/* Runs a narrow engine on them, which stays in the duel until `arena` ends. */
ig_status ig_enter_duel(ig_duel *duel, ig_arena *arena, const ig_engine *narrow);
/* Replaces the regions' estimates with their layers' best times. */
ig_status ig_time_regions(const ig_duel *duel, ig_arena *arena, ig_regions *regions);
/* The best time of a whole run of each. */
ig_status ig_time_runs(const ig_duel *duel, double seconds[IG_WIDTHS]);

#endif
