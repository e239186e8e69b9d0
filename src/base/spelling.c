/* Compares names by the slips of typing between them. */
#include "base/spelling.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_NAME = 127, LETTERS_PER_SLIP = 4, SHORTEST_PREFIX = 4 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool is_alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* A slip adds, drops or changes a letter, or swaps two. Letter case is free. */
static size_t count_slips(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][LONGEST_NAME + 1];
    for (size_t j = 0; j <= b_length; j++) rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t changed = above[j - 1] + !is_alike(a[i - 1], b[j - 1]);
            row[j] = least(changed, 1 + least(above[j], row[j - 1]));
            if (i > 1 && j > 1 && is_alike(a[i - 1], b[j - 2]) && is_alike(a[i - 2], b[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void ig_consider_name(ig_guess *guess, const char *name) {
    size_t typed_length = strlen(guess->typed), length = strlen(name);
    if (typed_length > LONGEST_NAME || length > LONGEST_NAME) return;
    size_t slips = count_slips(guess->typed, typed_length, name, length);
    size_t letters = strlen(guess->typed + strspn(guess->typed, "-"));
    bool is_prefix = letters >= SHORTEST_PREFIX && !strncasecmp(guess->typed, name, typed_length);
    bool is_close = is_prefix || slips <= (letters + 1) / LETTERS_PER_SLIP;
    if (!is_close || (guess->best && slips >= guess->slips)) return;
    guess->best = name;
    guess->slips = slips;
}

const char *ig_suggestion(ig_arena *arena, const ig_guess *guess) {
    return guess->best ? ig_format(arena, " (did you mean '%s'?)", guess->best) : "";
}
