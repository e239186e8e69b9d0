/* Prints the completion scripts. They offer no flag that is ignored or refused. */
#include "flags.h"

#include <stdio.h>
#include <string.h>

static bool is_offered(ig_command_id command, const ig_flag *f) {
    return ig_takes_flag(command, f) && f->kind != IG_FLAG_IGNORED && f->kind != IG_FLAG_REFUSED;
}

static void print_words(ig_text_list words, const char *suffix) {
    for (size_t i = 0; i < words.count; i++) printf(" %s%s", words.items[i], suffix);
}

static void print_subcommands(void) {
    for (ig_command_id id = 1; id < IG_COMMAND_COUNT; id++) printf(" %s", ig_commands[id].name);
}

/* A label in a `case` on the first argument. Cases go backwards, so the catch-all comes last. */
static const char *case_of(ig_command_id command) {
    return command == IG_RUN_COMMAND ? "*" : ig_commands[command].name;
}

/* ---- Bash ---- */

static void print_bash_values(ig_arena *arena) {
    for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
        ig_text_list names = ig_spellings(arena, f), choices = ig_choices(arena, f);
        for (size_t i = 0; choices.count && i < names.count; i++) {
            printf("    %s) words='", names.items[i]);
            print_words(choices, "");
            puts("' ;;");
        }
    }
}

static void print_bash_flags(ig_arena *arena) {
    for (ig_command_id command = IG_COMMAND_COUNT; command-- > 0;) {
        printf("        %s) words='", case_of(command));
        for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++)
            if (is_offered(command, f)) print_words(ig_spellings(arena, f), f->value ? "=" : "");
        puts("' ;;");
    }
}

/* Bash makes `=` a word of its own. Where nothing is offered, it completes file names. */
void ig_print_bash_completion(ig_arena *arena) {
    puts("_ingot() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} flag= words=\n"
         "    if [[ $word == = ]]; then\n"
         "        flag=${COMP_WORDS[COMP_CWORD - 1]} word=\n"
         "    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == = ]]; then\n"
         "        flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    fi\n"
         "    case $flag in");
    print_bash_values(arena);
    puts("    '') [[ $word == -* ]] && case ${COMP_WORDS[1]} in");
    print_bash_flags(arena);
    printf("        esac\n        ((COMP_CWORD == 1)) && words+='");
    print_subcommands();
    puts("' ;;\n"
         "    esac\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
         "    [[ $COMPREPLY != *= ]] || compopt -o nospace\n"
         "}\n"
         "complete -o default -F _ingot ingot");
}

/* ---- Zsh ---- */

/* Within single quotes, and the brackets of an option's description. */
static void print_zsh_text(const char *text) {
    for (; *text; text++) {
        if (*text == '\'') fputs("'\\'", stdout);
        if (strchr("[]:", *text)) putchar('\\');
        putchar(*text);
    }
}

static void print_zsh_flag(ig_arena *arena, const ig_flag *f, const char *name) {
    ig_text_list choices = ig_choices(arena, f);
    printf("        '*%s%s[", name, f->value ? "=" : "");
    print_zsh_text(f->help);
    putchar(']');
    if (choices.count) {
        printf(":word:(");
        print_words(choices, "");
        putchar(')');
    } else if (f->value) {
        bool is_path = f->kind == IG_FLAG_PATH || f->kind == IG_FLAG_PATHS;
        printf(":%s:%s", f->value, is_path ? "_files" : " ");
    }
    puts("' \\");
}

void ig_print_zsh_completion(ig_arena *arena) {
    puts("#compdef ingot\n\ncase $words[2] in");
    for (ig_command_id command = IG_COMMAND_COUNT; command-- > 0;) {
        printf("%s)\n    _arguments \\\n", case_of(command));
        for (const ig_flag *f = ig_flags; f < ig_flags + ig_flag_count; f++) {
            ig_text_list names = ig_spellings(arena, f);
            for (size_t i = 0; is_offered(command, f) && i < names.count; i++)
                print_zsh_flag(arena, f, names.items[i]);
        }
        if (command == IG_RUN_COMMAND) {
            printf("        '1:subcommand:(");
            print_subcommands();
            puts(")' ;;");
        } else {
            puts("        '*:file:_files' ;;");
        }
    }
    puts("esac");
}
