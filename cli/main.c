/* The ingot command. */
#include "command.h"
#include "console.h"
#include "flags.h"

#include <stdlib.h>
#include <string.h>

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
    fflush(stream);
}

static ig_status parse(void *argument) {
    program *p = argument;
    return ig_parse_arguments(&p->arena, p->argc - 1, p->argv + 1, &p->settings);
}

static ig_status describe_program(void *argument) {
    program *p = argument;
    const ig_settings *s = &p->settings;
    if (s->version)
        printf("ingot %s\n", ig_version());
    else if (s->document == IG_MANUAL_PAGE)
        ig_print_manual(&p->arena);
    else if (s->document == IG_BASH_COMPLETION)
        ig_print_bash_completion(&p->arena);
    else if (s->document == IG_ZSH_COMPLETION)
        ig_print_zsh_completion(&p->arena);
    else
        ig_print_help(&p->arena, s->command);
    return IG_OK;
}

static ig_status dispatch(void *argument) {
    program *p = argument;
    const ig_settings *s = &p->settings;
    if (p->argc == 1) return describe_program(p);
    for (size_t i = 0; i < s->notes.count; i++) ig_info("%s", s->notes.items[i]);
    IG_TRY(ig_load_plugins(&p->arena, s));
    return ig_commands[s->command].run(&p->arena, s);
}

static bool execute(program *p) {
    const ig_settings *s = &p->settings;
    ig_status status = ig_protect(parse, p);
    bool has_banners = status || !(s->help || s->version || s->document >= 0);
    if (s->json) ig_reserve_stdout();
    if (has_banners) print_banner(p, "RUNNING");
    if (!status) status = ig_protect(has_banners ? dispatch : describe_program, p);
    bool passed = !status;
    if (status) ig_print_error(status);
    if (has_banners) print_banner(p, passed ? "PASSED" : "FAILED");
    return passed;
}

int main(int argc, char **argv) {
    ig_set_up_console();
    /* Whole lines, in order, when both streams go to one file. */
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    program p = {.argc = argc, .argv = argv};
    bool passed = execute(&p);
    ig_arena_free(&p.arena);
    return passed && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
