/* Regular expressions in RE2's syntax, less Unicode properties (\p) and single bytes (\C). Matching
 * follows all alternatives at once, so it takes time linear in the text. */
#ifndef IG_OPS_TENSOR_REGEX_H
#define IG_OPS_TENSOR_REGEX_H

#include "ops/tensor/unicode.h"

typedef struct ig_character_range {
    int32_t first, last;
} ig_character_range;

typedef struct ig_character_set {
    IG_LIST(ig_character_range) ranges;
    bool negated, any_case;
} ig_character_set;

typedef enum ig_regex_action {
    IG_REGEX_READ, /* a character of the set */
    IG_REGEX_FORK, /* goes on, and jumps too */
    IG_REGEX_JUMP,
    /* These go on only at such a place. */
    IG_REGEX_TEXT_START,
    IG_REGEX_TEXT_END,
    IG_REGEX_LINE_START,
    IG_REGEX_LINE_END,
    IG_REGEX_WORD_EDGE,
    IG_REGEX_NO_WORD_EDGE
} ig_regex_action;

typedef struct ig_regex_step {
    ig_regex_action action;
    int jump; /* relative, so that steps can be moved and copied */
    const ig_character_set *set;
} ig_regex_step;

/* Text matches if it can lead past the last step. */
typedef struct ig_regex {
    IG_LIST(ig_regex_step) steps;
    const ig_cases *cases; /* NULL unless part of the pattern ignores case */
} ig_regex;

ig_status ig_compile_regex(ig_arena *arena, const char *pattern, ig_regex *regex);
/* Writes 1 for each text that matches as a whole, and 0 for the others. */
void ig_match_regex(ig_arena *scratch, const ig_regex *regex, const ig_string *texts, int64_t count,
                    uint8_t *matches);

#endif
