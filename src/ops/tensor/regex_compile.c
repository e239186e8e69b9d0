/* Parses a regular expression straight into its steps. */
#include "ops/tensor/regex.h"

#include <string.h>

enum { MAX_STEPS = 1 << 17, MAX_REPEAT = 1000, MAX_DEPTH = 200, UNBOUNDED = -1 };
enum { ANY_CASE = 1 << 0, MULTI_LINE = 1 << 1, DOT_READS_NEWLINE = 1 << 2 };

typedef struct parser {
    ig_arena *arena;
    ig_regex *regex;
    ig_string pattern; /* terminated */
    size_t at;
    unsigned flags;
    int depth;
    bool quoting; /* between \Q and \E */
} parser;

static ig_status refuse(const parser *p, const char *problem) {
    return ig_fail(IG_BAD_MODEL, "%s at byte %zu of the pattern", problem, p->at);
}

static char peek(const parser *p) {
    return p->pattern.data[p->at];
}

static bool accept(parser *p, const char *text) {
    if (strncmp(p->pattern.data + p->at, text, strlen(text)) != 0) return false;
    p->at += strlen(text);
    return true;
}

/* Reads at most `most` digits; returns how many there were. Large values stop growing. */
static int read_number(parser *p, int base, int most, int32_t *value) {
    static const char digits[] = "0123456789abcdefABCDEF";
    int count = 0;
    for (*value = 0; count < most && peek(p); count++, p->at++) {
        const char *found = strchr(digits, peek(p));
        int digit = found ? (int)(found - digits) : -1;
        if (digit >= 16) digit -= 6;
        if (digit < 0 || digit >= base) break;
        if (*value <= IG_LAST_CHARACTER) *value = *value * base + digit;
    }
    return count;
}

/* ---- Characters and sets of them ---- */

/* Each class is the first and last characters of its ranges, in rising order. */
static const struct named_class {
    const char *name, *negated_name, *ranges;
    size_t size;
} classes[] = {
#define POSIX_CLASS(name, ranges)                                                                  \
    { "[:" name ":]", "[:^" name ":]", ranges, sizeof(ranges) - 1 }
    {"\\d", "\\D", "09", 2},          {"\\s", "\\S", "\t\n\f\r  ", 6},
    {"\\w", "\\W", "09AZ__az", 8},    POSIX_CLASS("alnum", "09AZaz"),
    POSIX_CLASS("alpha", "AZaz"),     POSIX_CLASS("ascii", "\0\177"),
    POSIX_CLASS("blank", "\t\t  "),   POSIX_CLASS("cntrl", "\0\37\177\177"),
    POSIX_CLASS("digit", "09"),       POSIX_CLASS("graph", "!~"),
    POSIX_CLASS("lower", "az"),       POSIX_CLASS("print", " ~"),
    POSIX_CLASS("punct", "!/:@[`{~"), POSIX_CLASS("space", "\t\r  "),
    POSIX_CLASS("upper", "AZ"),       POSIX_CLASS("word", "09AZ__az"),
    POSIX_CLASS("xdigit", "09AFaf"),
};

static void add_range(const parser *p, ig_character_set *set, int32_t first, int32_t last) {
    IG_PUSH(p->arena, set->ranges, ((ig_character_range){first, last}));
}

/* Adds the class that is named next, if one is. */
static bool accept_class(parser *p, ig_character_set *set) {
    for (size_t i = 0; i < IG_COUNT_OF(classes); i++) {
        const struct named_class *named = &classes[i];
        bool negated = accept(p, named->negated_name);
        if (!negated && !accept(p, named->name)) continue;
        int32_t gap = 0;
        for (size_t j = 0; j < named->size; j += 2) {
            int32_t first = (uint8_t)named->ranges[j], last = (uint8_t)named->ranges[j + 1];
            add_range(p, set, negated ? gap : first, negated ? first - 1 : last);
            gap = last + 1;
        }
        if (negated) add_range(p, set, gap, IG_LAST_CHARACTER);
        return true;
    }
    return false;
}

static ig_status read_hex_escape(parser *p, int32_t *character) {
    bool valid = accept(p, "{") ? read_number(p, 16, INT32_MAX, character) && accept(p, "}")
                                : read_number(p, 16, 2, character) == 2;
    return valid && *character <= IG_LAST_CHARACTER ? IG_OK : refuse(p, "a malformed \\x escape");
}

static ig_status read_escape(parser *p, int32_t *character) {
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    char next = peek(p);
    if (accept(p, "x")) return read_hex_escape(p, character);
    int digits = read_number(p, 8, 3, character);
    if (digits == 1 && *character) return refuse(p, "a back-reference, which RE2 lacks,");
    if (digits) return IG_OK;
    if (next == 'p' || next == 'P' || next == 'C')
        return ig_fail(IG_UNSUPPORTED, "the escape \\%c is not supported", next);
    const char *control = next ? strchr(letters, next) : NULL;
    bool is_letter = (next | 0x20) >= 'a' && (next | 0x20) <= 'z';
    if (!control && (!next || next & 0x80 || is_letter || next == '8' || next == '9'))
        return refuse(p, "an unknown escape");
    *character = (uint8_t)(control ? controls[control - letters] : next);
    p->at++;
    return IG_OK;
}

static ig_status read_character(parser *p, int32_t *character) {
    if (!peek(p)) return refuse(p, "a missing ]");
    if (!p->quoting && accept(p, "\\")) return read_escape(p, character);
    *character = ig_next_character(p->pattern, &p->at);
    return *character == IG_MALFORMED_CHARACTER ? refuse(p, "malformed UTF-8") : IG_OK;
}

/* What lies between brackets. A closing bracket that comes first stands for itself. */
static ig_status read_bracketed(parser *p, ig_character_set *set) {
    set->negated = accept(p, "^");
    do {
        if (accept_class(p, set)) continue;
        int32_t first = 0, last;
        IG_TRY(read_character(p, &first));
        last = first;
        if (peek(p) == '-' && p->pattern.data[p->at + 1] != ']') {
            p->at++;
            IG_TRY(read_character(p, &last));
        }
        if (last < first) return refuse(p, "a range that runs backwards");
        add_range(p, set, first, last);
    } while (!accept(p, "]"));
    return IG_OK;
}

static ig_status read_set(parser *p, ig_character_set *set) {
    if (!p->quoting) {
        if (accept(p, "[")) return read_bracketed(p, set);
        if (accept_class(p, set)) return IG_OK;
        if (accept(p, ".")) {
            set->negated = true;
            if (!(p->flags & DOT_READS_NEWLINE)) add_range(p, set, '\n', '\n');
            return IG_OK;
        }
    }
    int32_t character = 0;
    IG_TRY(read_character(p, &character));
    /* Every form of a letter leads to its capital, but the capital leads to only one of them. */
    if (set->any_case) character = ig_character_case(p->regex->cases, character, true);
    add_range(p, set, character, character);
    return IG_OK;
}

/* ---- Steps ---- */

static int step_count(const parser *p) {
    return (int)p->regex->steps.count;
}

static void add_step(const parser *p, ig_regex_action action, int jump) {
    IG_PUSH(p->arena, p->regex->steps, ((ig_regex_step){action, jump, NULL}));
}

/* Makes the steps from `start` on optional, with a fork that lands `beyond` steps past them. */
static void insert_fork(const parser *p, int start, int beyond) {
    int length = step_count(p) - start;
    add_step(p, IG_REGEX_FORK, 0);
    ig_regex_step *first = &p->regex->steps.items[start];
    memmove(first + 1, first, (size_t)length * sizeof *first);
    *first = (ig_regex_step){IG_REGEX_FORK, length + 1 + beyond, NULL};
}

/* Repeats the steps from `start` on. */
static ig_status repeat(const parser *p, int start, int least, int most) {
    int length = step_count(p) - start, copies = most == UNBOUNDED ? least + !least : most;
    if (start + (int64_t)(length + 2) * copies > MAX_STEPS) return refuse(p, "too many repeats");
    if (!copies) p->regex->steps.count = (size_t)start;
    for (int copy = 0, source = start; copy < copies; copy++) {
        int here = copy ? step_count(p) : start;
        for (int i = 0; copy && i < length; i++) {
            ig_regex_step step = p->regex->steps.items[source + i];
            IG_PUSH(p->arena, p->regex->steps, step);
        }
        if (most == UNBOUNDED && copy == copies - 1) add_step(p, IG_REGEX_FORK, -length);
        if (copy >= least) insert_fork(p, here, 0);
        source = here + (copy >= least);
    }
    return IG_OK;
}

/* Braces that hold no counts stand for themselves. */
static bool accept_counts(parser *p, int32_t *least, int32_t *most) {
    size_t start = p->at;
    if (accept(p, "{") && read_number(p, 10, INT32_MAX, least)) {
        *most = *least;
        if (accept(p, ",") && !read_number(p, 10, INT32_MAX, most)) *most = UNBOUNDED;
        if (accept(p, "}")) return true;
    }
    p->at = start;
    return false;
}

static bool accept_quantifier(parser *p, int32_t *least, int32_t *most) {
    if (p->quoting) return false;
    *least = peek(p) == '+';
    *most = peek(p) == '?' ? 1 : UNBOUNDED;
    if (!accept(p, "*") && !accept(p, "+") && !accept(p, "?") && !accept_counts(p, least, most))
        return false;
    accept(p, "?"); /* Laziness makes no difference to a whole match. */
    return true;
}

/* ---- Structure ---- */

static ig_status read_alternatives(parser *p);

static void read_flags(parser *p) {
    for (bool clearing = false;;) {
        unsigned flag = 0;
        if (accept(p, "i"))
            flag = ANY_CASE;
        else if (accept(p, "m"))
            flag = MULTI_LINE;
        else if (accept(p, "s"))
            flag = DOT_READS_NEWLINE;
        else if (!clearing && accept(p, "-"))
            clearing = true;
        else if (!accept(p, "U"))
            return;
        p->flags = clearing ? p->flags & ~flag : p->flags | flag;
    }
}

/* What follows an opening parenthesis. Flags on their own hold to the end of the enclosing group.
 */
static ig_status read_group(parser *p) {
    unsigned outer_flags = p->flags;
    if (accept(p, "?P<") || accept(p, "?<")) {
        size_t length = strcspn(p->pattern.data + p->at, ">=!()");
        p->at += length;
        if (!length || !accept(p, ">")) return refuse(p, "a look-behind, or a malformed name,");
    } else if (accept(p, "?")) {
        read_flags(p);
        if (accept(p, ")")) return IG_OK;
        if (!accept(p, ":")) return refuse(p, "a kind of group that RE2 lacks");
    }
    if (++p->depth > MAX_DEPTH) return refuse(p, "too many nested groups");
    IG_TRY(read_alternatives(p));
    p->depth--;
    p->flags = outer_flags;
    return accept(p, ")") ? IG_OK : refuse(p, "a missing )");
}

static bool accept_anchor(parser *p) {
    bool lines = p->flags & MULTI_LINE;
    const struct {
        const char *text;
        ig_regex_action action;
    } anchors[] = {{"^", lines ? IG_REGEX_LINE_START : IG_REGEX_TEXT_START},
                   {"$", lines ? IG_REGEX_LINE_END : IG_REGEX_TEXT_END},
                   {"\\A", IG_REGEX_TEXT_START},
                   {"\\z", IG_REGEX_TEXT_END},
                   {"\\b", IG_REGEX_WORD_EDGE},
                   {"\\B", IG_REGEX_NO_WORD_EDGE}};
    for (size_t i = 0; i < IG_COUNT_OF(anchors); i++) {
        if (!accept(p, anchors[i].text)) continue;
        add_step(p, anchors[i].action, 0);
        return true;
    }
    return false;
}

static ig_status read_atom(parser *p) {
    int32_t least, most;
    if (accept_quantifier(p, &least, &most)) return refuse(p, "a repetition of nothing");
    if (!p->quoting && accept(p, "(")) return read_group(p);
    if (!p->quoting && accept_anchor(p)) return IG_OK;
    ig_character_set *set = IG_NEW(p->arena, ig_character_set, 1);
    set->any_case = p->flags & ANY_CASE;
    if (set->any_case && !p->regex->cases) IG_TRY(ig_load_cases(p->arena, &p->regex->cases));
    IG_PUSH(p->arena, p->regex->steps, ((ig_regex_step){IG_REGEX_READ, 0, set}));
    return read_set(p, set);
}

static void skip_quote_marks(parser *p) {
    while (accept(p, p->quoting ? "\\E" : "\\Q")) p->quoting = !p->quoting;
}

static ig_status read_sequence(parser *p) {
    skip_quote_marks(p);
    while (peek(p) && (p->quoting || (peek(p) != '|' && peek(p) != ')'))) {
        int start = step_count(p);
        int32_t least, most;
        if (start > MAX_STEPS) return refuse(p, "too many steps");
        IG_TRY(read_atom(p));
        skip_quote_marks(p);
        if (!accept_quantifier(p, &least, &most)) continue;
        if (least > MAX_REPEAT || most > MAX_REPEAT || (most != UNBOUNDED && most < least))
            return refuse(p, "counts that are out of order or over 1000");
        IG_TRY(repeat(p, start, least, most));
        skip_quote_marks(p);
    }
    return IG_OK;
}

static ig_status read_alternatives(parser *p) {
    IG_LIST(int) exits = {0};
    for (;;) {
        int start = step_count(p);
        IG_TRY(read_sequence(p));
        if (!accept(p, "|")) break;
        insert_fork(p, start, 1);
        IG_PUSH(p->arena, exits, step_count(p));
        add_step(p, IG_REGEX_JUMP, 0);
    }
    for (size_t i = 0; i < exits.count; i++)
        p->regex->steps.items[exits.items[i]].jump = step_count(p) - exits.items[i];
    return IG_OK;
}

ig_status ig_compile_regex(ig_arena *arena, const char *pattern, ig_regex *regex) {
    parser p = {.arena = arena, .regex = regex, .pattern = {pattern, strlen(pattern)}};
    *regex = (ig_regex){0};
    IG_TRY(read_alternatives(&p));
    return peek(&p) ? refuse(&p, "an unmatched )") : IG_OK;
}
