/* The tables of commands and flags. They drive parsing, --help, the manual page and completion. */
#ifndef IG_CLI_FLAGS_H
#define IG_CLI_FLAGS_H

#include "settings.h"

typedef struct ig_command {
    const char *name;     /* "" for the one that trtexec's flags alone select */
    const char *operands; /* as --help shows them */
    const char *help;
    ig_status (*run)(ig_arena *arena, const ig_settings *settings);
} ig_command;

/* What a flag's value is, and so what its field holds. Lists add up when it is repeated. */
typedef enum ig_flag_kind {
    IG_FLAG_HEADING, /* no flag, but the title of those that follow */
    IG_FLAG_ON,      /* bool */
    IG_FLAG_OFF,     /* bool, which it clears */
    IG_FLAG_INT,     /* int */
    IG_FLAG_NUMBER,  /* double */
    IG_FLAG_MS,      /* double, like the next */
    IG_FLAG_SECONDS,
    IG_FLAG_NUMBERS, /* ig_number_list */
    IG_FLAG_SIZE,    /* ig_size */
    IG_FLAG_WORD,    /* int: the position among the words of `value`, or -1 if none was given */
    IG_FLAG_WORDS,   /* unsigned: a bit for each of those positions */
    IG_FLAG_TEXT,    /* const char * */
    IG_FLAG_NAMES,   /* ig_text_list */
    IG_FLAG_PATH,    /* const char * */
    IG_FLAG_PATHS,   /* ig_text_list, with one path each time */
    IG_FLAG_PAIRS,   /* ig_named_list, like the next two */
    IG_FLAG_SHAPES,
    IG_FLAG_FILES,
    IG_FLAG_GROUP,   /* ig_groups */
    IG_FLAG_IGNORED, /* no field; `help` says why nothing need be done */
    IG_FLAG_REFUSED  /* no field; `help` says why */
} ig_flag_kind;

typedef struct ig_flag {
    const char *names; /* its spellings, or flags that are treated alike, between spaces */
    const char *value; /* as --help shows it, or the words to choose from as "a|b"; NULL if none */
    unsigned commands; /* those that take it: a bit for each ig_command_id */
    ig_flag_kind kind;
    size_t field; /* an offset in ig_settings */
    const char *help;
    const char *fallback; /* parsed if the flag is not given */
    double min, max;
    size_t group;         /* of a list: the field of the IG_FLAG_GROUP that owns its items */
    const char *harmless; /* of a refused flag: the values that are merely ignored, as "a|b" */
} ig_flag;

extern const ig_command ig_commands[IG_COMMAND_COUNT];
extern const ig_flag ig_flags[];
extern const size_t ig_flag_count;

static inline bool ig_takes_flag(ig_command_id command, const ig_flag *flag) {
    return flag->commands >> command & 1;
}

/* arguments.c */

/* `settings` starts as {0}, and `arguments` starts after the program's name. */
ig_status ig_parse_arguments(ig_arena *arena, int count, char **arguments, ig_settings *settings);
ig_text_list ig_spellings(ig_arena *arena, const ig_flag *flag);
/* Empty unless its value is one of some words. */
ig_text_list ig_choices(ig_arena *arena, const ig_flag *flag);

/* help.c and completion.c */

void ig_print_help(ig_arena *arena, ig_command_id command);
void ig_print_manual(ig_arena *arena);
void ig_print_bash_completion(ig_arena *arena);
void ig_print_zsh_completion(ig_arena *arena);

#endif
