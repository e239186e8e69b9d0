/* The steps of the command. */
#ifndef IG_CLI_COMMAND_H
#define IG_CLI_COMMAND_H

#include "settings.h"

#include <stdio.h>

/* Milliseconds that are kept for the report. */
typedef struct ig_report_timings {
    ig_number_list runs, layers;
} ig_report_timings;

/* What the steps of a run share. The arena owns all of it. */
typedef struct ig_job {
    ig_arena *arena;
    const ig_settings *settings;
    ig_options *options;
    const ig_engine *engine;
    ig_context *context;
    const ig_tensor **inputs;
    int pair; /* the --refPair that they come from */
    ig_report_timings *timings;
} ig_job;

/* run.c */

ig_status ig_run(ig_arena *arena, const ig_settings *settings);

/* plugins.c and options.c */

ig_status ig_load_plugins(ig_arena *arena, const ig_settings *settings);
/* The options that building, loading and verifying have in common. */
ig_status ig_make_options(ig_arena *arena, const ig_settings *settings, ig_options **options);

/* files.c */

/* Fails if a flag's file has no folder to go in, or would overwrite another's. */
ig_status ig_check_files(ig_arena *arena, const ig_settings *settings);

/* blocks.c */

void ig_print_options(ig_arena *arena, const ig_settings *settings);
void ig_print_device(const ig_engine *engine);

/* engine.c */

/* Builds or loads the job's engine, and refits and saves it if the settings ask. */
ig_status ig_open_engine(ig_job *job);
bool ig_is_on_gpu(const ig_engine *engine);
ig_status ig_print_plan_version(ig_arena *arena, const ig_settings *settings);
ig_status ig_time_loading(const ig_job *job);

/* refit.c */

/* The path of the model to refit from, or NULL. */
const char *ig_new_weights(const ig_settings *settings);
/* Replaces the job's engine; if it has none yet, that of --loadEngine is refitted. */
ig_status ig_refit_job(ig_job *job, const char *model);
/* --dumpRefit for a file that cannot be loaded, since it is stripped and gets no weights. */
ig_status ig_dump_stripped_weights(const ig_job *job, bool *is_stripped);
ig_status ig_report_refit(const ig_job *job);

/* profiles.c */

ig_status ig_set_profiles(ig_arena *arena, const ig_settings *settings, ig_options *options);
/* Holds them to the engine, which may have been loaded. */
ig_status ig_check_profile_flags(const ig_job *job);
/* What the flags give as an input's opt shape in --useProfile, or NULL. */
const ig_named *ig_given_opt_shape(const ig_job *job, const char *input);
/* With -1 for a dynamic dimension that the profile does not give. */
ig_shape ig_profile_shape(const ig_engine *engine, size_t number, size_t input, ig_shape_role role);
void ig_print_build_shapes(ig_arena *arena, const ig_settings *settings);
void ig_print_profiles(const ig_job *job);

/* inputs.c */

/* ig_engine_input or ig_engine_output. */
typedef const ig_port *ig_port_getter(const ig_engine *engine, size_t index);

/* Fails if the flag names a port that the engine does not have. */
ig_status ig_check_names(const ig_job *job, const char *flag, const ig_named_list *list,
                         ig_port_getter *port);
/* With -1 for each dynamic dimension. An unknown rank is taken to be 1. */
ig_shape ig_declared_shape(const ig_port *port);
/* Whether an input is a static integer scalar or short vector, as those that hold sizes are. */
bool ig_may_hold_sizes(const ig_port *port);
/* Reads or makes up the job's inputs, and binds them. */
ig_status ig_set_inputs(ig_job *job);

/* streams.c */

typedef IG_LIST(ig_context *) ig_streams;

/* The contexts to time, with the job's inputs bound. */
ig_status ig_open_streams(const ig_job *job, ig_streams *streams);

/* laps.c */

typedef enum ig_figure {
    IG_LATENCY_MS,
    IG_ENQUEUE_MS,
    IG_H2D_MS,
    IG_COMPUTE_MS,
    IG_D2H_MS,
    IG_FIGURES
} ig_figure;

/* One run. Its moments are counted from when the first run began. */
typedef struct ig_lap {
    double start_ms[IG_FIGURES], ms[IG_FIGURES];
    double end_ms; /* when the host saw it end */
} ig_lap;

typedef IG_LIST(ig_lap) ig_laps;

typedef struct ig_trace {
    ig_laps laps; /* those after the warm-up, by their starts */
    size_t warm_ups;
} ig_trace;

/* If it has a function, that sees each run of a single stream, and the trace keeps none. */
typedef struct ig_lap_observer {
    void (*observe)(const ig_job *job, void *records);
    void *records;
} ig_lap_observer;

ig_status ig_run_laps(const ig_job *job, const ig_streams *contexts, ig_lap_observer observer,
                      ig_trace *trace);

/* outputs.c */

/* A tensor, for a report. */
typedef struct ig_entry {
    const char *name, *dimensions;
    const ig_tensor *tensor;
} ig_entry;

typedef IG_LIST(ig_entry) ig_entries;

/* A sequence's tensors are named `name[0]`, `name[1]`, ... An absent value has no entry. */
void ig_add_entries(ig_arena *arena, const char *name, const ig_tensor *value, ig_entries *entries);
/* The outputs that are not debug tensors. */
size_t ig_own_output_count(const ig_engine *engine);
/* The significant digits that bring its elements back unchanged. */
int ig_exact_digits(const ig_tensor *tensor);
/* As one line. */
void ig_print_elements(FILE *stream, const ig_tensor *tensor, int digits);
/* Shortened, and with `_` for each character that a file's name should not have. */
const char *ig_safe_file_name(ig_arena *arena, const char *text);

/* debug.c and accuracy.c */

ig_status ig_check_debug_flags(const ig_job *job);
ig_status ig_save_debug_tensors(const ig_job *job);
ig_status ig_check_accuracy_flags(ig_arena *arena, const ig_settings *settings);
/* After a run on the first pair's inputs. It leaves the context with the last pair's. */
ig_status ig_check_accuracy(const ig_job *job);

/* timing.c, outputs.c, layer_times.c and layers.c. Each does what the settings ask, if anything. */

ig_status ig_report_timing(const ig_job *job);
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
