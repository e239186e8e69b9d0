/* Runs a compiled regular expression, keeping the set of steps that the text so far can lead to. */
#include "ops/tensor/regex.h"

typedef struct matcher {
    const ig_regex *regex;
    int *live, live_count; /* the steps reached at this place in the text */
    int *seeds;            /* those that the last character led to */
    uint64_t *reached;     /* for each step and the end: the last round that reached it */
    uint64_t round;
} matcher;

static bool in_ranges(const ig_character_set *set, int32_t character) {
    for (size_t i = 0; i < set->ranges.count; i++)
        if (character >= set->ranges.items[i].first && character <= set->ranges.items[i].last)
            return true;
    return false;
}

static bool in_set(const ig_regex *regex, const ig_character_set *set, int32_t character) {
    if (character == IG_MALFORMED_CHARACTER) return false;
    bool found = in_ranges(set, character);
    if (!found && set->any_case) {
        int32_t upper = ig_character_case(regex->cases, character, true);
        int32_t lower = ig_character_case(regex->cases, upper, false);
        found = in_ranges(set, upper) || in_ranges(set, lower) ||
                in_ranges(set, ig_character_case(regex->cases, lower, true));
    }
    return found != set->negated;
}

static bool is_word_byte(char byte) {
    return byte == '_' || (byte >= '0' && byte <= '9') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= 'a' && byte <= 'z');
}

static bool is_word_edge(ig_string text, size_t at) {
    return (at && is_word_byte(text.data[at - 1])) !=
           (at < text.size && is_word_byte(text.data[at]));
}

/* Whether the step leads to the next one without reading. */
static bool passes(ig_regex_action action, ig_string text, size_t at) {
    switch (action) {
    case IG_REGEX_FORK: return true;
    case IG_REGEX_TEXT_START: return !at;
    case IG_REGEX_TEXT_END: return at == text.size;
    case IG_REGEX_LINE_START: return !at || text.data[at - 1] == '\n';
    case IG_REGEX_LINE_END: return at == text.size || text.data[at] == '\n';
    case IG_REGEX_WORD_EDGE: return is_word_edge(text, at);
    case IG_REGEX_NO_WORD_EDGE: return !is_word_edge(text, at);
    default: return false;
    }
}

static void reach(matcher *m, int step) {
    if (m->reached[step] == m->round) return;
    m->reached[step] = m->round;
    if ((size_t)step < m->regex->steps.count) m->live[m->live_count++] = step;
}

static void spread(matcher *m, int seed_count, ig_string text, size_t at) {
    m->round++;
    m->live_count = 0;
    for (int i = 0; i < seed_count; i++) reach(m, m->seeds[i]);
    for (int i = 0; i < m->live_count; i++) {
        const ig_regex_step *step = &m->regex->steps.items[m->live[i]];
        reach(m, m->live[i] + step->jump);
        if (passes(step->action, text, at)) reach(m, m->live[i] + 1);
    }
}

static bool matches_whole(matcher *m, ig_string text) {
    size_t at = 0;
    m->seeds[0] = 0;
    for (int seed_count = 1; seed_count;) {
        spread(m, seed_count, text, at);
        if (at == text.size) return m->reached[m->regex->steps.count] == m->round;
        int32_t character = ig_next_character(text, &at);
        seed_count = 0;
        for (int i = 0; i < m->live_count; i++) {
            const ig_character_set *set = m->regex->steps.items[m->live[i]].set;
            if (set && in_set(m->regex, set, character)) m->seeds[seed_count++] = m->live[i] + 1;
        }
    }
    return false;
}

void ig_match_regex(ig_arena *scratch, const ig_regex *regex, const ig_string *texts, int64_t count,
                    uint8_t *matches) {
    size_t places = regex->steps.count + 1;
    matcher m = {.regex = regex,
                 .live = IG_NEW(scratch, int, places),
                 .seeds = IG_NEW(scratch, int, places),
                 .reached = IG_NEW(scratch, uint64_t, places)};
    for (int64_t i = 0; i < count; i++) matches[i] = matches_whole(&m, texts[i]);
}
