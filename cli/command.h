/* The steps of the command. */
#ifndef IG_CLI_COMMAND_H
#define IG_CLI_COMMAND_H

#include "settings.h"

/* What the steps of a run share. The arena owns all of it. */
typedef struct ig_job {
    ig_arena *arena;
    const ig_settings *settings;
    const ig_engine *engine;
    ig_context *context;
    const ig_tensor **inputs;
} ig_job;

/* engine.c */

/* The options that building, loading and verifying have in common. */
ig_status ig_make_options(ig_arena *arena, const ig_settings *settings, ig_options **options);
/* Builds and saves the job's engine, or loads it. */
ig_status ig_open_engine(ig_job *job);
bool ig_is_on_gpu(const ig_engine *engine);

/* inputs.c */

/* Fails if a flag names an input that the engine does not have. */
ig_status ig_check_input_names(const ig_job *job);
/* Reads or makes up the job's inputs, and binds them. */
ig_status ig_set_inputs(ig_job *job);

/* timing.c */

/* Called after each run that follows the warm-up, with times since the first run began. */
typedef void (*ig_record_fn)(const ig_job *job, void *records, double start_ms, double end_ms);
/* Runs the engine for as long as the settings say, and counts the warm-up runs. */
ig_status ig_run_repeatedly(const ig_job *job, ig_record_fn record, void *records,
                            size_t *warm_ups);
/* Times the engine, and reports that as the settings ask. */
ig_status ig_report_timing(const ig_job *job);

/* outputs.c, profile.c and layers.c. Each does what the settings ask, if anything. */

ig_status ig_report_outputs(const ig_job *job);
ig_status ig_report_profile(const ig_job *job);
ig_status ig_report_layers(const ig_job *job);
/* trtexec's name for a type: "fp32", "int8", ... */
const char *ig_precision_name(ig_dtype dtype);

/* verify.c */

ig_status ig_verify(ig_arena *arena, const ig_settings *settings);

#endif
