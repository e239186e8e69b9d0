/* The table of flags, which drives both parsing and --help. */
#include "settings.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef enum flag_kind {
    HEADING,
    SWITCH,
    INT,
    NUMBER,
    NUMBERS,
    TEXT,
    TEXTS, /* may be repeated */
    PATH,
    SHAPES,
    FILES,
    PAIRS,
    NO_EFFECT /* accepted; `help` says why nothing need be done */
} flag_kind;

typedef struct flag {
    const char *name;
    const char *value; /* how --help shows the value; NULL if none is needed */
    flag_kind kind;
    size_t field; /* an offset in ig_settings */
    const char *help;
    const char *alias;
    const char *fallback; /* parsed if the flag is not given */
    double min, max;
    bool verify;  /* whether `ingot verify` takes it too */
    bool compare; /* likewise; on a heading, it speaks for the flags below */
    bool compare_only, tools_only;
} flag;

#define AT(member) offsetof(ig_settings, member)
#define UP_TO_A_YEAR_MS 3e10

static const flag flags[] = {
    {.kind = HEADING, .compare = true, .help = "Model Options"},
    {"--onnx", "FILE", PATH, AT(onnx), .help = "Build an engine from this ONNX model"},
    {"--loadEngine", "FILE", PATH, AT(load_engine), .help = "Load an engine instead"},

    {.kind = HEADING, .compare = true, .help = "Build Options"},
    {"--saveEngine", "FILE", PATH, AT(save_engine), .help = "Save the engine"},
    {"--minShapes", "SHAPES", SHAPES, AT(profile[IG_SHAPE_MIN]),
     .help = "The smallest input shapes to tune for"},
    {"--optShapes", "SHAPES", SHAPES, AT(profile[IG_SHAPE_OPT]),
     .help = "The usual input shapes, to tune for and to run"},
    {"--maxShapes", "SHAPES", SHAPES, AT(profile[IG_SHAPE_MAX]),
     .help = "The largest input shapes to tune for"},
    {"--inputIOFormats", "FORMATS", TEXT, AT(input_formats),
     .help = "The type to bind all inputs as, or each, as in fp16:chw"},
    {"--outputIOFormats", "FORMATS", TEXT, AT(output_formats), .help = "The same for the outputs"},
    {"--builderOptimizationLevel", "N", INT, AT(optimization_level), .fallback = "3", .max = 5,
     .verify = true, .help = "0 times no tactics; 1 to 5 time more and more"},
    {"--timingCacheFile", "FILE", PATH, AT(timing_cache), .verify = true,
     .help = "Reuse the timings in this file, and add new ones to it"},
    {"--noBuilderCache", NULL, SWITCH, AT(ignore_timings),
     .help = "Time every layer, even those that are alike"},
    {"--errorOnTimingCacheMiss", NULL, SWITCH, AT(require_timings),
     .help = "Fail rather than time a layer that the timing cache lacks"},
    {"--target", "sm_XX", TEXTS, AT(targets),
     .help = "Add a plan for a GPU that need not be here; may be repeated"},
    {"--reference", NULL, SWITCH, AT(reference), .verify = true,
     .help = "Run the model as written, on the plain reference kernels"},
    {"--skipInference", NULL, SWITCH, AT(skip_inference), .alias = "--buildOnly",
     .help = "Stop once the engine is ready"},
    {"--explicitBatch", NULL, NO_EFFECT, .help = "the batch is always explicit"},
    {"--profilingVerbosity", "LEVEL", NO_EFFECT, .help = "layer information is always detailed"},

    {.kind = HEADING, .compare = true, .help = "Precision Options"},
    {"--fp16", NULL, SWITCH, AT(precision.fp16), .verify = true,
     .help = "Let layers use float16 where that is faster"},
    {"--bf16", NULL, SWITCH, AT(precision.bf16), .verify = true, .help = "The same for bfloat16"},
    {"--int8", NULL, SWITCH, AT(precision.int8), .verify = true,
     .help = "The same for INT8, which needs --calibData or --calib"},
    {"--best", NULL, SWITCH, AT(precision.best), .verify = true, .help = "All three"},
    {"--noTF32", NULL, SWITCH, AT(no_tf32), .verify = true,
     .help = "Keep all the bits of float32 in a GPU's products"},
    {"--stronglyTyped", NULL, SWITCH, AT(precision.strongly_typed), .verify = true,
     .help = "Keep the model's own types, whatever else is given"},
    {"--maxError", "X", TEXT, AT(precision.max_error), .verify = true,
     .help = "Bound each output's relative error, or off (default: 0.01; 0.1 with INT8)"},
    {"--calibData", "FOLDER", PATH, AT(precision.data), .verify = true,
     .help = "Samples to calibrate and measure on: .npy files, or test_data_set_N folders"},
    {"--calib", "FILE", PATH, AT(precision.cache), .verify = true,
     .help = "A calibration cache: read if it exists, else written"},
    {"--calibMethod", "METHOD", TEXT, AT(precision.method), .verify = true,
     .help = "minmax, percentile, entropy, or best, which tries each (default: best)"},
    {"--calibPercentile", "P", NUMBER, AT(precision.percentile), .min = 50, .max = 100,
     .verify = true, .help = "Where the percentile method clips (default: 99.99)"},
    {"--precisionConstraints", "LEVEL", TEXT, AT(precision.constraints), .verify = true,
     .help = "Whether to prefer or obey the next two flags (default: none)"},
    {"--layerPrecisions", "TYPES", PAIRS, AT(precision.layer_precisions), .verify = true,
     .help = "The types that ONNX nodes work in, as in *:fp16,norm:fp32"},
    {"--layerOutputTypes", "TYPES", PAIRS, AT(precision.layer_output_types), .verify = true,
     .help = "The types that they store their results in"},
    {"--strictTypes", NULL, SWITCH, AT(precision.strict_types), .verify = true,
     .help = "The same as --precisionConstraints=obey"},

    {.kind = HEADING, .compare = true, .help = "System Options"},
    {"--device", "DEVICE", TEXT, AT(device), .verify = true,
     .help = "cpu, a GPU's number, or fastest (default: the first GPU, else cpu)"},
    {"--plugins", "FILE", TEXTS, AT(plugins), .verify = true,
     .help = "Load the custom operators of this library; may be repeated"},
    {"--cpuThreads", "N", INT, AT(threads), .fallback = "0", .max = INT_MAX, .verify = true,
     .help = "The most threads that a run uses; 0 is all"},

    {.kind = HEADING, .help = "Inference Options"},
    {"--shapes", "SHAPES", SHAPES, AT(shapes), .compare = true, .help = "The input shapes to run"},
    {"--loadInputs", "FILES", FILES, AT(inputs), .compare = true,
     .help = "Read inputs from .npy, .pb or raw files; others are random"},
    {"--iterations", "N", INT, AT(iterations), .fallback = "10", .max = INT_MAX,
     .help = "Time at least this many runs"},
    {"--duration", "SECONDS", NUMBER, AT(duration_s), .fallback = "3", .min = -1,
     .max = UP_TO_A_YEAR_MS / 1000, .help = "Time for at least this long; -1 never ends"},
    {"--warmUp", "MS", NUMBER, AT(warm_up_ms), .fallback = "200", .max = UP_TO_A_YEAR_MS,
     .help = "Run for this long before timing"},
    {"--sleepTime", "MS", NUMBER, AT(sleep_ms), .fallback = "0", .max = UP_TO_A_YEAR_MS,
     .help = "Wait before the first run"},
    {"--idleTime", "MS", NUMBER, AT(idle_ms), .fallback = "0", .max = UP_TO_A_YEAR_MS,
     .help = "Wait between runs"},
    {"--infStreams", "N", INT, AT(streams), .alias = "--streams", .fallback = "1", .min = 1,
     .max = 256, .help = "Keep this many runs going on a GPU at once"},
    {"--noDataTransfers", NULL, SWITCH, AT(no_transfers),
     .help = "Leave inputs and outputs on the GPU while timing"},
    {"--noCudaGraph", NULL, SWITCH, AT(no_graphs), .help = "Launch each kernel on its own"},
    {"--useCudaGraph", NULL, NO_EFFECT, .help = "a GPU replays graphs unless told not to"},
    {"--separateProfileRun", NULL, NO_EFFECT, .help = "layers are always timed in their own runs"},

    {.kind = HEADING, .help = "Reporting Options"},
    {"--verbose", NULL, SWITCH, AT(verbose), .compare = true, .verify = true, .help = "Say more"},
    {"--avgRuns", "N", INT, AT(average_runs), .min = 1, .max = INT_MAX,
     .help = "Runs per line of the trace (default: 10, or more to fit 100 lines)"},
    {"--percentile", "P,...", NUMBERS, AT(percentiles), .fallback = "90,95,99", .max = 100,
     .help = "The percentiles to report"},
    {"--dumpOutput", NULL, SWITCH, AT(dump_output), .help = "Print the outputs"},
    {"--exportOutput", "FILE", PATH, AT(export_output), .help = "Write the outputs as JSON"},
    {"--dumpRawBindingsToFile", NULL, SWITCH, AT(dump_raw),
     .help = "Write each input and output to a raw file in this folder"},
    {"--exportTimes", "FILE", PATH, AT(export_times), .help = "Write each run's times as JSON"},
    {"--dumpProfile", NULL, SWITCH, AT(dump_profile), .help = "Print each layer's time"},
    {"--exportProfile", "FILE", PATH, AT(export_profile),
     .help = "Write each layer's time as JSON"},
    {"--dumpLayerInfo", NULL, SWITCH, AT(dump_layers), .help = "Print the engine's layers"},
    {"--exportLayerInfo", "FILE", PATH, AT(export_layers),
     .help = "Write the engine's layers as JSON"},
    {"--exportReport", "FILE", PATH, AT(export_report),
     .help = "Write one HTML page on the run and its layers"},

    {.kind = HEADING, .compare = true, .compare_only = true, .help = "Options of 'ingot compare'"},
    {"--loadOutputs", "FILES", FILES, AT(outputs),
     .help = "Expect these outputs, which another framework gave for --loadInputs"},
    {"--tolerance", "X", NUMBER, AT(tolerance), .min = 1e-12, .max = 1e6,
     .help = "The relative L2 error allowed (default: by the engine's types)"},
    {"--speed", NULL, SWITCH, AT(speed), .help = "Also time the model as written, and the engine"},
    {"--json", NULL, SWITCH, AT(json), .help = "Print JSON, and all else on standard error"},

    {.kind = HEADING,
     .tools_only = true,
     .help = "Options of 'ingot check', 'inspect' and 'simplify'"},
    {"--for", "RUNTIME", TEXT, AT(runtime),
     .help = "tensorrt-7 or tensorrt-8: rewrite or name what it refuses"},
    {"--system", NULL, SWITCH, AT(system), .help = "Describe this machine"},

    {.kind = HEADING, .compare = true, .help = "Help"},
    {"--help", NULL, SWITCH, AT(help), .alias = "-h", .verify = true, .help = "Print this text"},
    {"--version", NULL, SWITCH, AT(version), .verify = true, .help = "Print the release"},
};

static bool is_spelled(const char *name, const char *argument, size_t length) {
    return name && strlen(name) == length && strncmp(name, argument, length) == 0;
}

static const flag *find_flag(const char *argument, size_t length) {
    for (const flag *f = flags; f < flags + IG_COUNT_OF(flags); f++)
        if (is_spelled(f->name, argument, length) || is_spelled(f->alias, argument, length))
            return f;
    return NULL;
}

static ig_status store(ig_arena *arena, const flag *f, const char *text, ig_settings *settings) {
    void *field = (char *)settings + f->field;
    switch (f->kind) {
    case SWITCH: return ig_parse_bool(text ? text : "true", field);
    case INT: return ig_parse_int(text, f->min, f->max, field);
    case NUMBER: return ig_parse_number(text, f->min, f->max, field);
    case NUMBERS: return ig_parse_numbers(arena, text, f->min, f->max, field);
    case PATH: return ig_parse_path(arena, text, field);
    case SHAPES: return ig_parse_shapes(arena, text, field);
    case FILES: return ig_parse_files(arena, text, field);
    case PAIRS: return ig_parse_pairs(arena, text, field);
    case TEXT: *(const char **)field = text; break;
    case TEXTS: IG_PUSH(arena, *(ig_text_list *)field, text); break;
    case HEADING:
    case NO_EFFECT: break;
    }
    return IG_OK;
}

typedef struct parser {
    ig_arena *arena;
    char **next, **end;
    ig_settings *settings;
    const struct tool *tool; /* NULL for the other commands */
    bool given[IG_COUNT_OF(flags)];
} parser;

/* The subcommands that look at a model without running it. */
static const struct tool {
    const char *name;
    ig_command command;
    const char *flags; /* each between spaces */
} tools[] = {
    {"check", IG_CHECK_COMMAND, " --for --shapes --device --plugins --json --verbose --help "},
    {"inspect", IG_INSPECT_COMMAND, " --system --json --help "},
    {"simplify", IG_SIMPLIFY_COMMAND, " --for --shapes --plugins --json --help "},
};

static ig_status check_comparing(const flag *f, bool comparing) {
    const flag *heading = f;
    while (heading->kind != HEADING) heading--;
    if (comparing && !f->compare && !heading->compare)
        return ig_fail(IG_BAD_ARGUMENT, "%s is not an option of 'ingot compare'", f->name);
    if (heading->tools_only)
        return ig_fail(IG_BAD_ARGUMENT, "%s is an option of a subcommand (see --help)", f->name);
    if (!comparing && heading->compare_only)
        return ig_fail(IG_BAD_ARGUMENT, "%s is an option of 'ingot compare' only", f->name);
    return IG_OK;
}

static ig_status parse_flag(parser *p, const char *argument) {
    size_t length = strcspn(argument, "=");
    const flag *f = find_flag(argument, length);
    if (!f) return ig_fail(IG_BAD_ARGUMENT, "Unknown option: %s (see --help)", argument);
    if (p->settings->command == IG_VERIFY_COMMAND && !f->verify)
        return ig_fail(IG_BAD_ARGUMENT, "%s is not an option of 'ingot verify'", f->name);
    if (p->tool && !strstr(p->tool->flags, ig_format(p->arena, " %s ", f->name)))
        return ig_fail(IG_BAD_ARGUMENT, "%s is not an option of 'ingot %s'", f->name,
                       p->tool->name);
    if (!p->tool) IG_TRY(check_comparing(f, p->settings->command == IG_COMPARE_COMMAND));
    const char *text = argument[length] ? argument + length + 1 : NULL;
    if (!text && f->value) {
        if (p->next == p->end || strncmp(*p->next, "--", 2) == 0)
            return ig_fail(IG_BAD_ARGUMENT, "%s needs a value: %s=%s", f->name, f->name, f->value);
        text = *p->next++;
    }
    if (f->kind == NO_EFFECT && !p->given[f - flags])
        IG_PUSH(p->arena, p->settings->notes,
                ig_format(p->arena, "%s has no effect: %s", f->name, f->help));
    p->given[f - flags] = true;
    return ig_where(store(p->arena, f, text, p->settings), "%s", f->name);
}

ig_status ig_parse_arguments(ig_arena *arena, int count, char **arguments, ig_settings *settings) {
    parser p = {arena, arguments, arguments + count, .settings = settings};
    if (count && strcmp(arguments[0], "verify") == 0) {
        settings->command = IG_VERIFY_COMMAND;
        p.next++;
    } else if (count && strcmp(arguments[0], "compare") == 0) {
        settings->command = IG_COMPARE_COMMAND;
        p.next++;
    }
    for (size_t i = 0; count && i < IG_COUNT_OF(tools); i++) {
        if (strcmp(arguments[0], tools[i].name) != 0) continue;
        p.tool = &tools[i];
        settings->command = p.tool->command;
        p.next++;
    }
    while (p.next < p.end) {
        const char *argument = *p.next++;
        if ((p.tool || settings->command == IG_VERIFY_COMMAND) && argument[0] != '-')
            IG_PUSH(arena, settings->paths, argument);
        else if (settings->command == IG_COMPARE_COMMAND && argument[0] != '-' && !settings->onnx)
            settings->onnx = argument;
        else
            IG_TRY(parse_flag(&p, argument));
    }
    for (size_t i = 0; i < IG_COUNT_OF(flags); i++)
        if (flags[i].fallback && !p.given[i])
            IG_TRY(store(arena, &flags[i], flags[i].fallback, settings));
    return IG_OK;
}

static void print_flag(const flag *f) {
    enum { HELP_COLUMN = 32 };
    int width = printf("  %s", f->name);
    if (f->value) width += printf("=%s", f->value);
    if (f->alias) width += printf(", %s", f->alias);
    printf("%*s%s%s", (int)ig_max(HELP_COLUMN - width, 1), "",
           f->kind == NO_EFFECT ? "No effect: " : "", f->help);
    if (f->fallback) printf(" (default: %s)", f->fallback);
    putchar('\n');
}

void ig_print_help(void) {
    puts("Usage: ingot --onnx=FILE [options]        build an engine, and time it\n"
         "       ingot --loadEngine=FILE [options]  time a saved engine\n"
         "       ingot compare FILE [options]       find where an engine strays from its model\n"
         "       ingot check MODEL [options]        list its problems, or say that it is fine\n"
         "       ingot inspect FILE | --system      describe a model, an engine or this machine\n"
         "       ingot simplify IN OUT [options]    write a folded, cleaned model\n"
         "       ingot verify [options] FOLDER...   run folders in ONNX's test layout\n\n"
         "SHAPES is name:1x3x224x224,... and FILES is name:path,... A name may hold one *.");
    for (const flag *f = flags; f < flags + IG_COUNT_OF(flags); f++) {
        if (f->kind == HEADING)
            printf("\n=== %s ===\n", f->help);
        else
            print_flag(f);
    }
    printf("\nverify takes:");
    for (const flag *f = flags; f < flags + IG_COUNT_OF(flags); f++)
        if (f->verify) printf(" %s", f->name);
    putchar('\n');
}
