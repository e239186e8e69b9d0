/* The ingot command. */
#include "command.h"
#include "console.h"

#include "tools/handles.h"

#include <ingot/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct program {
    int argc;
    char **argv;
    ig_arena arena;
    ig_settings settings;
} program;

static void print_banner(const program *p, const char *state) {
    FILE *stream = ig_info_stream();
    fprintf(stream, "&&&& %s ingot [ingot v%s] #", state, ig_version());
    for (int i = 0; i < p->argc; i++) {
        putc(' ', stream);
        ig_print_text(stream, p->argv[i], strlen(p->argv[i]));
    }
    putc('\n', stream);
}

static ig_status run(ig_arena *arena, const ig_settings *settings) {
    ig_job job = {
        .arena = arena, .settings = settings, .timings = IG_NEW(arena, ig_report_timings, 1)};
    IG_TRY(ig_open_engine(&job));
    IG_TRY(ig_report_layers(&job));
    if (settings->skip_inference) return IG_OK;

    ig_context **context = ig_context_slot(arena);
    IG_TRY(ig_context_create(job.engine, context));
    job.context = *context;
    IG_TRY(ig_set_inputs(&job));
    IG_TRY(ig_report_timing(&job));
    IG_TRY(ig_report_outputs(&job));
    IG_TRY(ig_report_profile(&job));
    return ig_export_report(&job);
}

static ig_status parse(void *argument) {
    program *p = argument;
    return ig_parse_arguments(&p->arena, p->argc - 1, p->argv + 1, &p->settings);
}

static ig_status load_plugins(ig_arena *arena, const ig_settings *settings) {
    for (size_t i = 0; i < settings->plugins.count; i++) {
        const char *path;
        IG_TRY(ig_parse_path(arena, settings->plugins.items[i], &path));
        /* The loader looks for a bare name everywhere but here. */
        if (!strchr(path, '/') && access(path, F_OK) == 0) path = ig_format(arena, "./%s", path);
        ig_status status = ig_load_plugin(path);
        if (ig_status_code(status) != IG_UNSUPPORTED) {
            IG_TRY(ig_where(status, "--plugins"));
            continue;
        }
        ig_warn("Skipping a library: %s", ig_status_message(status));
        ig_status_free(status);
    }
    return IG_OK;
}

static ig_status dispatch(void *argument) {
    program *p = argument;
    for (size_t i = 0; i < p->settings.notes.count; i++) ig_info("%s", p->settings.notes.items[i]);
    IG_TRY(load_plugins(&p->arena, &p->settings));
    if (p->settings.command == IG_VERIFY_COMMAND) return ig_verify(&p->arena, &p->settings);
    if (p->settings.command == IG_COMPARE_COMMAND) return ig_compare(&p->arena, &p->settings);
    if (p->settings.command == IG_CHECK_COMMAND) return ig_check(&p->arena, &p->settings);
    if (p->settings.command == IG_INSPECT_COMMAND) return ig_inspect(&p->arena, &p->settings);
    if (p->settings.command == IG_SIMPLIFY_COMMAND)
        return ig_simplify_model(&p->arena, &p->settings);
    if (p->argc > 1) return run(&p->arena, &p->settings);
    ig_print_help();
    return IG_OK;
}

static bool execute(program *p) {
    ig_status status = ig_protect(parse, p);
    if (!status && p->settings.help) {
        ig_print_help();
        return true;
    }
    if (!status && p->settings.version) {
        printf("ingot %s\n", ig_version());
        return true;
    }
    if (p->settings.json) ig_reserve_stdout();
    print_banner(p, "RUNNING");
    if (!status) status = ig_protect(dispatch, p);
    bool passed = !status;
    if (status) ig_print_error(status);
    print_banner(p, passed ? "PASSED" : "FAILED");
    return passed;
}

int main(int argc, char **argv) {
    /* Whole lines, in order, when both streams go to one file. */
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    program p = {.argc = argc, .argv = argv};
    bool passed = execute(&p);
    ig_arena_free(&p.arena);
    return passed && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
