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
    int group;        /* its --profile or --refPair */
} ig_named;

typedef IG_LIST(ig_named) ig_named_list;
typedef IG_LIST(const char *) ig_text_list;
typedef IG_LIST(double) ig_number_list;

/* The numbers given to --profile or --refPair, in their order. They cover 0 to count - 1. */
typedef IG_LIST(int) ig_groups;

typedef struct ig_size {
    bool is_given;
    size_t bytes;
} ig_size;

typedef enum ig_command_id {
    IG_RUN_COMMAND,
    IG_CHECK_COMMAND,
    IG_INSPECT_COMMAND,
    IG_SIMPLIFY_COMMAND,
    IG_COMPARE_COMMAND,
    IG_VERIFY_COMMAND,
    IG_COMMAND_COUNT
} ig_command_id;

/* Each of these follows the order of its flag's words. */
enum ig_constraints { IG_NO_CONSTRAINTS, IG_PREFER_CONSTRAINTS, IG_OBEY_CONSTRAINTS };
enum ig_compatibility { IG_THIS_CARD, IG_AMPERE_AND_LATER, IG_SAME_CAPABILITY };
enum ig_detail { IG_DETAILED, IG_OLDER_DETAILED, IG_NAMES_ONLY, IG_OLDER_NAMES_ONLY, IG_NO_DETAIL };
enum ig_debug_format { IG_SUMMARY_FORMAT, IG_NUMPY_FORMAT, IG_STRING_FORMAT, IG_RAW_FORMAT };
enum ig_loss { IG_L0_LOSS, IG_L1_LOSS, IG_L2_LOSS, IG_LARGEST_LOSS, IG_COSINE_LOSS };
enum ig_generated { IG_MANUAL_PAGE, IG_BASH_COMPLETION, IG_ZSH_COMPLETION };

enum { IG_SHAPE_ROLES = IG_SHAPE_MAX + 1 };

typedef struct ig_precision_flags {
    bool fp16, bf16, int8, best, strongly_typed, strict_types;
    int constraints; /* an ig_constraints, or -1 */
    const char *max_error;
    ig_named_list layer_precisions, layer_output_types;
    const char *data, *cache;
    int method;        /* an ig_calibration, or -1 */
    double percentile; /* 0 if not given */
} ig_precision_flags;

typedef struct ig_debug_flags {
    ig_text_list marked;
    bool marks_unfused;
    ig_named_list files;
    unsigned formats; /* a bit for each ig_debug_format */
} ig_debug_flags;

typedef struct ig_accuracy_flags {
    ig_groups pairs;
    ig_named_list outputs;
    int algorithm; /* an ig_loss */
    double threshold, atol, rtol;
} ig_accuracy_flags;

typedef struct ig_settings {
    ig_command_id command;
    ig_paths paths;     /* what follows a subcommand */
    ig_text_list notes; /* about flags that have no effect */
    bool help, version, verbose;
    int document; /* an ig_generated, or -1 */

    const char *onnx, *load_engine, *save_engine;
    bool plan_version, skip_inference, time_loading;
    int optimization_level;
    const char *timing_cache, *engine_cache;
    bool ignore_timings, require_timings, reference;
    ig_size workspace;
    ig_named_list pools;
    ig_precision_flags precision;
    bool no_tf32;
    ig_text_list targets;
    int compatibility; /* an ig_compatibility, or -1 */

    const char *refit_from;
    bool refit, strip_weights, dump_refit, time_refit;

    const char *device;
    int threads;
    ig_text_list plugins, serialized_plugins;
    int dla_core;
    ig_named_list layer_devices;
    bool gpu_fallback;

    ig_groups profiles;
    ig_named_list profile[IG_SHAPE_ROLES];
    int used_profile;
    ig_named_list shapes, inputs;
    const char *input_formats, *output_formats;

    int iterations, streams;
    bool thread_per_stream, expose_dma, no_transfers, no_graphs, no_spin_wait;
    double duration_s, warm_up_ms, sleep_ms, idle_ms;

    ig_debug_flags debug;
    ig_accuracy_flags accuracy;

    int average_runs; /* 0 if not given */
    ig_number_list percentiles;
    int detail; /* an ig_detail */
    bool dump_output, dump_raw, dump_profile, dump_layers, dump_shapes;
    const char *export_output, *export_times, *export_profile, *export_layers, *export_report;

    /* Of `compare`: */
    double tolerance;
    bool speed;

    bool json;           /* of any subcommand but `verify` */
    const char *runtime; /* of `check` and `simplify` */
    bool system;         /* of `inspect` */
} ig_settings;

/* grammar.c */

ig_status ig_parse_bool(const char *text, bool *value);
ig_status ig_parse_number(const char *text, double min, double max, double *value);
/* In units of `unit_ms` milliseconds, as the text is unless ms or s follows. */
ig_status ig_parse_time(const char *text, double unit_ms, double min, double max, double *value);
ig_status ig_parse_int(const char *text, double min, double max, int *value);
/* MiB, unless a unit follows: B, or K, M, G or T with an optional B or iB, all in powers of two. */
ig_status ig_parse_memory(const char *text, ig_size *size);
/* `words` is "a|b|c". Letter case does not matter. */
ig_status ig_parse_word(ig_arena *arena, const char *text, const char *words, int *position);
/* Expands a leading `~`, which a shell leaves alone after `=`. */
ig_status ig_parse_path(ig_arena *arena, const char *text, const char **path);
/* These append to their list. */
ig_status ig_parse_numbers(ig_arena *arena, const char *text, double min, double max,
                           ig_number_list *list);
ig_status ig_parse_pairs(ig_arena *arena, const char *text, ig_named_list *list);
ig_status ig_parse_shapes(ig_arena *arena, const char *text, ig_named_list *list);
ig_status ig_parse_files(ig_arena *arena, const char *text, ig_named_list *list);

ig_text_list ig_split(ig_arena *arena, const char *text, char separator);
/* At commas, of which one may end the list. */
ig_text_list ig_split_list(ig_arena *arena, const char *text);
ig_named_list ig_items_of_group(ig_arena *arena, const ig_named_list *list, int group);
/* The last item with exactly this name, else the last whose pattern matches it, else NULL. */
const ig_named *ig_find_named(const ig_named_list *list, const char *name);
/* "1x3x8x8", or with another separator; "" for a scalar. */
const char *ig_join_dims(ig_arena *arena, int rank, const int64_t *dims, char separator);

#endif
