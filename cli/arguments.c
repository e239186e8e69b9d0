/* Parses the command line by the table of flags. */
#include "flags.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct parser {
    ig_arena *arena;
    char **next, **end;
    ig_settings *settings;
    ig_map flags; /* by spelling */
    ig_map noted; /* the spellings that have had their notice */
    bool *given;  /* by row */
} parser;

ig_text_list ig_spellings(ig_arena *arena, const ig_flag *flag) {
    return flag->names ? ig_split(arena, flag->names, ' ') : (ig_text_list){0};
}

ig_text_list ig_choices(ig_arena *arena, const ig_flag *flag) {
    bool has_choices = flag->value && strchr(flag->value, '|');
    return has_choices ? ig_split(arena, flag->value, '|') : (ig_text_list){0};
}

/* ---- Values ---- */

static void *field_at(const parser *p, size_t offset) {
    return (char *)p->settings + offset;
}

static ig_status store_switch(const char *text, bool meaning, bool *field) {
    bool on;
    IG_TRY(ig_parse_bool(text ? text : "true", &on));
    *field = on == meaning;
    return IG_OK;
}

static ig_status store_words(ig_arena *arena, const ig_flag *f, const char *text, unsigned *bits) {
    ig_text_list words = ig_split_list(arena, text);
    for (size_t i = 0; i < words.count; i++) {
        int position;
        IG_TRY(ig_parse_word(arena, words.items[i], f->value, &position));
        *bits |= 1U << position;
    }
    return IG_OK;
}

static ig_status store_names(ig_arena *arena, const char *text, ig_text_list *list) {
    ig_text_list names = ig_split_list(arena, text);
    for (size_t i = 0; i < names.count; i++) IG_PUSH(arena, *list, names.items[i]);
    return IG_OK;
}

static ig_status store_path(ig_arena *arena, const char *text, ig_text_list *list) {
    const char *path;
    IG_TRY(ig_parse_path(arena, text, &path));
    IG_PUSH(arena, *list, path);
    return IG_OK;
}

static ig_status begin_group(ig_arena *arena, const char *text, ig_groups *groups) {
    int number;
    IG_TRY(ig_parse_int(text, 0, INT_MAX, &number));
    IG_PUSH(arena, *groups, number);
    return IG_OK;
}

static ig_status store(const parser *p, const ig_flag *f, const char *text) {
    ig_arena *arena = p->arena;
    void *field = field_at(p, f->field);
    switch (f->kind) {
    case IG_FLAG_ON: return store_switch(text, true, field);
    case IG_FLAG_OFF: return store_switch(text, false, field);
    case IG_FLAG_INT: return ig_parse_int(text, f->min, f->max, field);
    case IG_FLAG_NUMBER: return ig_parse_number(text, f->min, f->max, field);
    case IG_FLAG_MS: return ig_parse_time(text, 1, f->min, f->max, field);
    case IG_FLAG_SECONDS: return ig_parse_time(text, 1e3, f->min, f->max, field);
    case IG_FLAG_NUMBERS: return ig_parse_numbers(arena, text, f->min, f->max, field);
    case IG_FLAG_SIZE: return ig_parse_memory(text, field);
    case IG_FLAG_WORD: return ig_parse_word(arena, text, f->value, field);
    case IG_FLAG_WORDS: return store_words(arena, f, text, field);
    case IG_FLAG_NAMES: return store_names(arena, text, field);
    case IG_FLAG_PATH: return ig_parse_path(arena, text, field);
    case IG_FLAG_PATHS: return store_path(arena, text, field);
    case IG_FLAG_PAIRS: return ig_parse_pairs(arena, text, field);
    case IG_FLAG_SHAPES: return ig_parse_shapes(arena, text, field);
    case IG_FLAG_FILES: return ig_parse_files(arena, text, field);
    case IG_FLAG_GROUP: return begin_group(arena, text, field);
    case IG_FLAG_TEXT: *(const char **)field = text; break;
    case IG_FLAG_HEADING:
    case IG_FLAG_IGNORED:
    case IG_FLAG_REFUSED: break;
    }
    return IG_OK;
}

/* The items belong to the latest group; those before any make up group 0. */
static ig_status store_in_group(const parser *p, const ig_flag *f, const char *text) {
    ig_named_list *list = field_at(p, f->field);
    ig_groups *groups = field_at(p, f->group);
    size_t first = list->count;
    IG_TRY(store(p, f, text));
    if (!groups->count) IG_PUSH(p->arena, *groups, 0);
    for (size_t i = first; i < list->count; i++)
        list->items[i].group = groups->items[groups->count - 1];
    return IG_OK;
}

static ig_status check_groups(ig_arena *arena, const ig_groups *groups) {
    bool *seen = IG_NEW(arena, bool, groups->count);
    for (size_t i = 0; i < groups->count; i++) {
        int number = groups->items[i];
        if ((size_t)number >= groups->count)
            return ig_fail(IG_BAD_ARGUMENT, "found %d, expected each of 0 to %zu once", number,
                           groups->count - 1);
        if (seen[number])
            return ig_fail(IG_BAD_ARGUMENT, "%d is given twice%s", number,
                           number ? "" : ", or comes after flags that it should own");
        seen[number] = true;
    }
    return IG_OK;
}

/* ---- Flags that have no field ---- */

static void note_once(parser *p, const char *name, const char *note) {
    if (ig_map_find(&p->noted, name)) return;
    ig_map_set(p->arena, &p->noted, name, p);
    IG_PUSH(p->arena, p->settings->notes, note);
}

static bool is_among(ig_arena *arena, const char *text, const char *words) {
    int position;
    ig_status status = ig_parse_word(arena, text, words, &position);
    bool found = !status;
    ig_status_free(status);
    return found;
}

static ig_status decline(parser *p, const ig_flag *f, const char *name, const char *text) {
    int position;
    bool on = true;
    if (ig_choices(p->arena, f).count)
        IG_TRY(ig_where(ig_parse_word(p->arena, text, f->value, &position), "%s", name));
    if (text && !f->value) IG_TRY(ig_where(ig_parse_bool(text, &on), "%s", name));
    if (!on) return IG_OK;
    const char *subject = f->harmless ? ig_format(p->arena, "%s=%s", name, text) : name;
    bool is_ignored = f->kind == IG_FLAG_IGNORED;
    if (!is_ignored && !(f->harmless && is_among(p->arena, text, f->harmless)))
        return ig_fail(IG_UNSUPPORTED, "%s is not supported: %s", subject, f->help);
    note_once(p, name,
              ig_format(p->arena, "%s has no effect%s%s", subject, is_ignored ? ": " : "",
                        is_ignored ? f->help : ""));
    return IG_OK;
}

/* ---- Mistakes ---- */

static ig_status unknown(const parser *p, const char *argument, const char *name) {
    ig_guess guess = {.typed = name};
    ig_command_id command = p->settings->command;
    for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
        ig_text_list names = ig_spellings(p->arena, f);
        for (size_t i = 0; ig_takes_flag(command, f) && i < names.count; i++)
            ig_consider_name(&guess, names.items[i]);
    }
    bool is_word = argument[0] != '-' && command == IG_RUN_COMMAND;
    for (int i = 1; is_word && i < IG_COMMAND_COUNT; i++)
        if (strcmp(name, ig_commands[i].name) != 0) ig_consider_name(&guess, ig_commands[i].name);
    if (is_word && !guess.best && !p->settings->onnx && !ig_is_missing(argument))
        guess.best = ig_format(p->arena, "--onnx=%s", argument);
    return ig_fail(IG_BAD_ARGUMENT, "Unknown option: %s%s", argument,
                   guess.best ? ig_suggestion(p->arena, &guess) : " (see --help)");
}

static ig_status misplaced(const parser *p, const ig_flag *f, const char *name) {
    if (p->settings->command != IG_RUN_COMMAND)
        return ig_fail(IG_BAD_ARGUMENT, "%s is not an option of 'ingot %s'", name,
                       ig_commands[p->settings->command].name);
    const char *takers = "";
    for (ig_command_id command = 0; command < IG_COMMAND_COUNT; command++)
        if (ig_takes_flag(command, f))
            takers = ig_format(p->arena, "%s%s'ingot %s'", takers, *takers ? ", " : "",
                               ig_commands[command].name);
    return ig_fail(IG_BAD_ARGUMENT, "%s is an option of %s only", name, takers);
}

/* ---- The line ---- */

/* trtexec drops a switch's value, so lines such as --threads=4 are common. */
static bool is_count(const char *text) {
    return text && !text[strspn(text, "0123456789")] && strtod(text, NULL) > 1;
}

/* To trtexec, an empty path or list is none, as when a script's variable is not set. */
static bool may_be_empty(const ig_flag *f) {
    ig_flag_kind kind = f->kind;
    return kind == IG_FLAG_PATH || kind == IG_FLAG_PATHS || kind == IG_FLAG_NAMES ||
           kind == IG_FLAG_PAIRS || kind == IG_FLAG_SHAPES || kind == IG_FLAG_FILES;
}

static ig_status take_flag(parser *p, const ig_flag *f, const char *name, const char *text) {
    bool has_count = !f->value && is_count(text);
    if (has_count) text = NULL;
    if (f->kind == IG_FLAG_IGNORED || f->kind == IG_FLAG_REFUSED) return decline(p, f, name, text);
    if (has_count)
        note_once(p, name, ig_format(p->arena, "%s is a switch, so its number is not used", name));
    if (text && !*text && may_be_empty(f)) {
        note_once(p, name, ig_format(p->arena, "%s= has no effect: its value is empty", name));
        return IG_OK;
    }
    p->given[f - ig_flags] = true;
    return ig_where(f->group ? store_in_group(p, f, text) : store(p, f, text), "%s", name);
}

static ig_status parse_flag(parser *p, const char *argument) {
    size_t length = strcspn(argument, "=");
    const char *name = ig_text(p->arena, argument, length);
    const ig_flag *f = ig_map_find(&p->flags, name);
    if (!f) return unknown(p, argument, name);
    if (!ig_takes_flag(p->settings->command, f)) return misplaced(p, f, name);
    const char *text = argument[length] ? argument + length + 1 : NULL;
    if (!text && f->value) {
        if (p->next == p->end || strncmp(*p->next, "--", 2) == 0)
            return ig_fail(IG_BAD_ARGUMENT, "%s needs a value: %s=%s", name, name, f->value);
        text = *p->next++;
    }
    return take_flag(p, f, name, text);
}

static ig_status parse_argument(parser *p, const char *argument) {
    ig_settings *s = p->settings;
    bool is_comparing = s->command == IG_COMPARE_COMMAND;
    if (argument[0] == '-' || s->command == IG_RUN_COMMAND || (is_comparing && s->onnx))
        return parse_flag(p, argument);
    if (is_comparing)
        s->onnx = argument;
    else
        IG_PUSH(p->arena, s->paths, argument);
    return IG_OK;
}

static void index_flags(parser *p) {
    for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
        ig_text_list names = ig_spellings(p->arena, f);
        for (size_t i = 0; i < names.count; i++)
            ig_map_set(p->arena, &p->flags, names.items[i], (void *)f);
        if (f->kind == IG_FLAG_WORD) *(int *)field_at(p, f->field) = -1;
    }
}

static ig_status finish(const parser *p) {
    for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
        if (f->fallback && !p->given[f - ig_flags]) IG_TRY(store(p, f, f->fallback));
        if (f->kind == IG_FLAG_GROUP)
            IG_TRY(ig_where(check_groups(p->arena, field_at(p, f->field)), "%s", f->names));
    }
    return IG_OK;
}

ig_status ig_parse_arguments(ig_arena *arena, int count, char **arguments, ig_settings *settings) {
    parser p = {arena, arguments, arguments + count, settings,
                .given = IG_NEW(arena, bool, ig_flag_count)};
    index_flags(&p);
    for (ig_command_id command = 1; count && command < IG_COMMAND_COUNT; command++)
        if (strcmp(arguments[0], ig_commands[command].name) == 0) settings->command = command;
    p.next += settings->command != IG_RUN_COMMAND;
    while (p.next < p.end) IG_TRY(parse_argument(&p, *p.next++));
    return finish(&p);
}
