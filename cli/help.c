/* Prints --help and the manual page. */
#include "flags.h"

#include <stdio.h>
#include <string.h>

static const char grammar[] =
    "SHAPES is name:1x3x224x224,... and FILES is name:path,... A name may hold one *.\n"
    "SIZE is in MiB, unless B, K, M or G follows.";

static const char *usage_of(ig_arena *arena, ig_command_id id) {
    const ig_command *c = &ig_commands[id];
    return ig_format(arena, "ingot %s%s%s", c->name, *c->name ? " " : "", c->operands);
}

static const char *label_of(ig_arena *arena, const ig_flag *f) {
    ig_text_list names = ig_spellings(arena, f);
    const char *label = "";
    for (size_t i = 0; i < names.count; i++)
        label = ig_format(arena, "%s%s%s", label, i ? ", " : "", names.items[i]);
    return f->value ? ig_format(arena, "%s=%s", label, f->value) : label;
}

static const char *meaning_of(ig_arena *arena, const ig_flag *f) {
    if (f->harmless) return ig_format(arena, "%s (accepted: %s)", f->help, f->harmless);
    return f->fallback ? ig_format(arena, "%s (default: %s)", f->help, f->fallback) : f->help;
}

/* "check, compare" */
static const char *subcommands_of(ig_arena *arena, const ig_flag *f) {
    const char *names = "";
    for (ig_command_id command = 1; command < IG_COMMAND_COUNT; command++)
        if (ig_takes_flag(command, f))
            names =
                ig_format(arena, "%s%s%s", names, *names ? ", " : "", ig_commands[command].name);
    return names;
}

/* ---- --help ---- */

static void print_flag(ig_arena *arena, const ig_flag *f, bool names_subcommands) {
    enum { HELP_COLUMN = 32 };
    int width = printf("  %s", label_of(arena, f));
    if (width >= HELP_COLUMN) putchar('\n');
    printf("%*s", width < HELP_COLUMN ? HELP_COLUMN - width : HELP_COLUMN, "");
    if (names_subcommands) printf("%s: ", subcommands_of(arena, f));
    puts(meaning_of(arena, f));
}

void ig_print_help(ig_arena *arena, ig_command_id command) {
    bool is_whole = command == IG_RUN_COMMAND;
    for (ig_command_id id = 0; id < IG_COMMAND_COUNT; id++)
        if (is_whole || id == command)
            printf("%-7s%-39s%s\n", id == command ? "Usage:" : "", usage_of(arena, id),
                   ig_commands[id].help);
    printf("\n%s\n", grammar);
    const char *heading = NULL;
    for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
        if (f->kind == IG_FLAG_HEADING) {
            heading = f->help;
        } else if (is_whole || ig_takes_flag(command, f)) {
            if (heading) printf("\n=== %s ===\n", heading);
            heading = NULL;
            print_flag(arena, f, !ig_takes_flag(command, f));
        }
    }
}

/* ---- The manual page ---- */

/* One line of text, in a font. A bare hyphen would be set as another character. */
static void print_roff(char font, const char *text) {
    printf("\\f%c", font);
    for (; *text; text++) {
        if (*text == '-') putchar('\\');
        putchar(*text);
    }
    puts("\\fR");
}

static void print_item(const char *label, const char *meaning) {
    puts(".TP");
    print_roff('B', label);
    print_roff('R', meaning);
}

static void print_options(ig_arena *arena) {
    for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
        if (f->kind == IG_FLAG_HEADING) {
            printf(".SS %s\n", f->help);
            continue;
        }
        print_item(label_of(arena, f), meaning_of(arena, f));
        const char *subcommands = subcommands_of(arena, f);
        if (*subcommands)
            printf(".br\n%s for: %s\n", ig_takes_flag(IG_RUN_COMMAND, f) ? "Also" : "Only",
                   subcommands);
    }
}

void ig_print_manual(ig_arena *arena) {
    printf(".TH INGOT 1 \"\" \"ingot %s\"\n.ad l\n.nh\n", ig_version());
    puts(".SH NAME\ningot \\- build, time and examine inference engines for ONNX models");
    puts(".SH SYNOPSIS");
    for (ig_command_id id = 0; id < IG_COMMAND_COUNT; id++)
        print_item(usage_of(arena, id), ig_commands[id].help);
    puts(".SH DESCRIPTION\nThe flags, console lines and exported files follow trtexec.\n"
         "A value follows = or comes as the next argument, and a switch may be given =false.\n"
         "When a flag is repeated, the last value wins and lists add up.\n.PP");
    print_roff('R', grammar);
    puts(".SH OPTIONS");
    print_options(arena);
    puts(".SH EXIT STATUS\n0 on success, and 1 on any error.");
}
