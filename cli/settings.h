/* The command line, parsed. */
#ifndef IG_CLI_SETTINGS_H
#define IG_CLI_SETTINGS_H

#include "tools/test_case.h"
#include "tools/values.h"

/* An item of a `name:value` list, whose name may hold one `*`. */
typedef struct ig_named {
    const char *name;
    const char *text; /* the value, as it was given */
    const char *path; /* in a list of files */
    ig_shape shape;   /* in a list of shapes; unchecked, since it may be an input's values */
} ig_named;

typedef IG_LIST(ig_named) ig_named_list;
typedef IG_LIST(const char *) ig_text_list;
typedef IG_LIST(double) ig_number_list;

typedef enum ig_command {
    IG_RUN_COMMAND,
    IG_VERIFY_COMMAND,
    IG_COMPARE_COMMAND,
    IG_CHECK_COMMAND,
    IG_INSPECT_COMMAND,
    IG_SIMPLIFY_COMMAND
} ig_command;
enum { IG_SHAPE_ROLES = IG_SHAPE_MAX + 1 };

typedef struct ig_precision_flags {
    bool fp16, bf16, int8, best, strongly_typed, strict_types;
    const char *constraints, *max_error;
    ig_named_list layer_precisions, layer_output_types;
    const char *data, *cache, *method;
    double percentile; /* 0 if not given */
} ig_precision_flags;

typedef struct ig_settings {
    ig_command command;
    ig_paths paths;              /* what follows a subcommand */
    IG_LIST(const char *) notes; /* about flags that have no effect */
    bool help, version, verbose;

    const char *onnx, *load_engine, *save_engine;
    int optimization_level;
    const char *timing_cache;
    bool ignore_timings, require_timings;
    bool reference, skip_inference;
    ig_precision_flags precision;
    bool no_tf32;
    ig_text_list targets;
    const char *device;
    int threads;
    ig_text_list plugins;

    ig_named_list profile[IG_SHAPE_ROLES];
    ig_named_list shapes, inputs;
    const char *input_formats, *output_formats;

    int iterations, streams;
    bool no_transfers, no_graphs;
    double duration_s, warm_up_ms, sleep_ms, idle_ms;

    int average_runs; /* 0 if not given */
    ig_number_list percentiles;
    bool dump_output, dump_raw, dump_profile, dump_layers;
    const char *export_output, *export_times, *export_profile, *export_layers, *export_report;

    ig_named_list outputs; /* of `compare`, like the rest */
    double tolerance;
    bool speed, json;

    const char *runtime; /* of `check` and `simplify` */
    bool system;         /* of `inspect` */
} ig_settings;

/* flags.c */

/* `settings` starts as {0}, and `arguments` starts after the program's name. */
ig_status ig_parse_arguments(ig_arena *arena, int count, char **arguments, ig_settings *settings);
void ig_print_help(void);

/* grammar.c */

ig_status ig_parse_bool(const char *text, bool *value);
ig_status ig_parse_number(const char *text, double min, double max, double *value);
ig_status ig_parse_int(const char *text, double min, double max, int *value);
/* Expands a leading `~`, which a shell leaves alone after `=`. */
ig_status ig_parse_path(ig_arena *arena, const char *text, const char **path);
/* These append to their list. */
ig_status ig_parse_numbers(ig_arena *arena, const char *text, double min, double max,
                           ig_number_list *list);
ig_status ig_parse_pairs(ig_arena *arena, const char *text, ig_named_list *list);
ig_status ig_parse_shapes(ig_arena *arena, const char *text, ig_named_list *list);
ig_status ig_parse_files(ig_arena *arena, const char *text, ig_named_list *list);

bool ig_name_matches(const char *pattern, const char *name);
/* The last item with exactly this name, else the last whose pattern matches it, else NULL. */
const ig_named *ig_find_named(const ig_named_list *list, const char *name);
/* "1x3x8x8", or with another separator; "" for a scalar. */
const char *ig_join_dims(ig_arena *arena, int rank, const int64_t *dims, char separator);

#endif
