/* The steps of the command. */
#ifndef IG_CLI_COMMAND_H
#define IG_CLI_COMMAND_H

#include "settings.h"

/* Milliseconds that are kept for the report. */
typedef struct ig_report_timings {
    ig_number_list runs, layers;
} ig_report_timings;

/* What the steps of a run share. The arena owns all of it. */
typedef struct ig_job {
    ig_arena *arena;
    const ig_settings *settings;
    const ig_engine *engine;
    ig_context *context;
    const ig_tensor **inputs;
    ig_report_timings *timings;
} ig_job;

/* engine.c */

/* The options that building, loading and verifying have in common. */
ig_status ig_make_options(ig_arena *arena, const ig_settings *settings, ig_options **options);
/* Builds and saves the job's engine, or loads it. */
ig_status ig_open_engine(ig_job *job);
bool ig_is_same_file(const char *a, const char *b);
bool ig_is_on_gpu(const ig_engine *engine);

/* inputs.c */

/* For a message: " 'x', 'y'". `port` is ig_engine_input or ig_engine_output. */
const char *ig_port_names(const ig_job *job, const ig_port *(*port)(const ig_engine *, size_t));
/* Fails if a flag names an input that the engine does not have. */
ig_status ig_check_input_names(const ig_job *job);
/* Reads or makes up the job's inputs, and binds them. */
ig_status ig_set_inputs(ig_job *job);

/* streams.c */

typedef IG_LIST(ig_context *) ig_streams;

/* The contexts to time, with the job's inputs bound. */
ig_status ig_open_streams(const ig_job *job, ig_streams *streams);

/* timing.c */

typedef enum ig_figure {
    IG_LATENCY_MS,
    IG_ENQUEUE_MS,
    IG_H2D_MS,
    IG_COMPUTE_MS,
    IG_D2H_MS,
    IG_FIGURES
} ig_figure;

/* One run. */
typedef struct ig_lap {
    double start_ms, end_ms; /* since the first run began */
    double ms[IG_FIGURES];
} ig_lap;

/* Called after each run that follows the warm-up. */
typedef void (*ig_record_fn)(const ig_job *job, void *records, const ig_lap *lap);
/* Runs the engine for as long as the settings say, and counts the warm-up runs. */
ig_status ig_run_repeatedly(const ig_job *job, const ig_streams *streams, ig_record_fn record,
                            void *records, size_t *warm_ups);
/* Times the engine, and reports that as the settings ask. */
ig_status ig_report_timing(const ig_job *job);

/* outputs.c, profile.c and layers.c. Each does what the settings ask, if anything. */

ig_status ig_report_outputs(const ig_job *job);
ig_status ig_report_profile(const ig_job *job);
ig_status ig_report_layers(const ig_job *job);
/* trtexec's name for a type: "fp32", "int8", ... */
const char *ig_precision_name(ig_dtype dtype);

/* report.c */

ig_status ig_export_report(const ig_job *job);

/* verify.c */

ig_status ig_verify(ig_arena *arena, const ig_settings *settings);

/* compare.c */

ig_status ig_compare(ig_arena *arena, const ig_settings *settings);

/* check.c and inspect.c */

ig_status ig_check(ig_arena *arena, const ig_settings *settings);
ig_status ig_simplify_model(ig_arena *arena, const ig_settings *settings);
ig_status ig_inspect(ig_arena *arena, const ig_settings *settings);
struct ig_contents;
struct json_t *ig_measured_error_json(const struct ig_contents *c);

/* formats.c */

ig_status ig_set_formats(ig_arena *arena, const ig_settings *settings, ig_options *options);
/* For an engine whose types the flags could not change. */
ig_status ig_check_formats(const ig_job *job);

/* precision.c */

ig_status ig_set_precision(ig_arena *arena, const ig_settings *settings, ig_options *options);
void ig_print_precision(const ig_settings *settings);
/* The reverse of ig_precision_name. */
ig_status ig_parse_precision(const char *text, ig_dtype *dtype);

#endif
