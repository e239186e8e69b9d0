/* The search for harmful layers.
 *
 * Independent errors add as squares. So with only the first j layers narrow, the squared error
 * rises with j, and a run of layers is to blame for the rise across it. The run with the most blame
 * is cut in two, again and again, at one trial a cut. A layer that alone breaks the budget is
 * widened at once and the blame shared out afresh, since it may have hidden others. So are the
 * worst few, if they prove not to be enough. In the end the layers are ranked by blame, and
 * bisection finds how many of them must be wide. */
#include "api/accuracy/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PARDONS = 4 };

typedef struct suspect {
    size_t layer;
    double prior, blame;
    bool alone; /* its blame was measured, and not shared out */
} suspect;

/* With the suspects ahead of `at` narrow, the squared error is `level`. */
typedef struct cut {
    size_t at;
    double level;
} cut;

typedef struct state {
    const ig_search *search;
    bool *wide, *trial;
    suspect *suspects; /* the layers that are not yet wide */
    size_t count;
    cut *cuts; /* in order, from 0 to `count` */
    size_t cut_count;
    double error; /* with `wide` */
    int cuts_left;
} state;

static double square(double x) {
    return x * x;
}

static int bits_of(size_t count) {
    return (int)ceil(log2((double)count + 1));
}

/* Also widens the suspects from `first` to `end`. */
static ig_status try_widening(state *s, size_t first, size_t end, double *error) {
    memcpy(s->trial, s->wide, s->search->count * sizeof *s->trial);
    for (size_t i = first; i < end; i++) s->trial[s->suspects[i].layer] = true;
    return s->search->measure(s->search->user, s->trial, error);
}

/* A prior may be far out, so a third of the weight is spread evenly. */
static void list_suspects(state *s) {
    const ig_search *search = s->search;
    double total = 0;
    for (size_t i = 0; i < search->count; i++) total += s->wide[i] ? 0 : search->priors[i];
    s->count = 0;
    for (size_t i = 0; i < search->count; i++) {
        double prior = 0.5 / (double)search->count + (total > 0 ? search->priors[i] / total : 0);
        if (!s->wide[i]) s->suspects[s->count++] = (suspect){.layer = i, .prior = prior};
    }
}

/* ---- Sharing out the blame ---- */

/* Of the run that ends at a cut. After an overflow nothing more can be told. */
static double rise(const cut *end) {
    return end->level > end[-1].level ? end->level - end[-1].level : 0;
}

static double prior_of_run(const state *s, const cut *end) {
    double sum = 0;
    for (size_t i = end[-1].at; i < end->at; i++) sum += s->suspects[i].prior;
    return sum;
}

/* NULL once the runs of several layers could all stay narrow. */
static cut *worst_run(const state *s) {
    cut *worst = NULL;
    double unexplained = s->cuts[0].level;
    for (cut *end = s->cuts + 1; end < s->cuts + s->cut_count; end++) {
        if (end->at - end[-1].at < 2) continue;
        unexplained += rise(end);
        if (!worst || rise(end) > rise(worst)) worst = end;
    }
    return unexplained > square(s->search->aim) ? worst : NULL;
}

static ig_status cut_run(state *s, cut *end) {
    size_t at = end[-1].at;
    double half = prior_of_run(s, end) / 2, error;
    do half -= s->suspects[at++].prior;
    while (at + 1 < end->at && half > s->suspects[at].prior / 2);
    IG_TRY(try_widening(s, at, s->count, &error));
    memmove(end + 1, end, (size_t)(s->cuts + s->cut_count++ - end) * sizeof *end);
    *end = (cut){at, square(error)};
    return IG_OK;
}

static ig_status share_out_blame(state *s) {
    list_suspects(s);
    s->cuts[0] = (cut){0, square(s->search->all_wide)};
    s->cuts[1] = (cut){s->count, square(s->error)};
    s->cut_count = 2;
    for (int left = 2 * bits_of(s->count); left > 0 && s->cuts_left > 0 && worst_run(s); left--) {
        IG_TRY(cut_run(s, worst_run(s)));
        s->cuts_left--;
    }
    for (const cut *end = s->cuts + 1; end < s->cuts + s->cut_count; end++) {
        double per_prior = rise(end) / prior_of_run(s, end);
        for (size_t i = end[-1].at; i < end->at; i++) {
            s->suspects[i].blame = per_prior * s->suspects[i].prior;
            s->suspects[i].alone = end->at - end[-1].at == 1;
        }
    }
    return IG_OK;
}

/* ---- Widening ---- */

/* Whether it found any. They must have been most of the error, or they hid nothing. */
static bool widen_culprits(state *s) {
    bool found = false;
    double limit = fmax(square(s->search->aim), square(s->error) / 2);
    for (const suspect *one = s->suspects; one < s->suspects + s->count; one++) {
        if (!one->alone || one->blame < limit) continue;
        s->wide[one->layer] = true;
        found = true;
    }
    return found;
}

static int most_blamed_first(const void *left, const void *right) {
    const suspect *a = left, *b = right;
    if (a->blame != b->blame) return a->blame > b->blame ? -1 : 1;
    if (a->prior != b->prior) return a->prior > b->prior ? -1 : 1;
    return a->layer < b->layer ? -1 : 1;
}

/* How many of the ranked suspects would have to be wide, if the blame were exact. */
static size_t expected_count(const state *s) {
    double level = square(s->search->all_wide);
    size_t count = s->count;
    while (count > 1 && level + s->suspects[count - 1].blame <= square(s->search->aim))
        level += s->suspects[--count].blame;
    return count;
}

/* Ranks the suspects, and sets how many from the head are known to be enough. Errors are never
 * quite independent, so large ones blur the blame of the rest: if those that should do were each
 * measured, and yet do not, they are widened, and `*enough` is 0. */
static ig_status rank_suspects(state *s, size_t *enough) {
    qsort(s->suspects, s->count, sizeof *s->suspects, most_blamed_first);
    size_t expected = expected_count(s), measured = 0;
    while (measured < expected && s->suspects[measured].alone) measured++;
    *enough = s->count;
    if (measured < expected || expected == s->count || s->cuts_left <= 0) return IG_OK;
    IG_TRY(try_widening(s, 0, expected, &s->error));
    *enough = s->error <= s->search->aim ? expected : 0;
    for (size_t i = 0; !*enough && i < expected; i++) s->wide[s->suspects[i].layer] = true;
    return IG_OK;
}

/* Lowers `*enough` to the fewest from the head of the ranking that will do, and widens those. */
static ig_status widen_worst(state *s, size_t *enough) {
    size_t too_few = 0, guess = expected_count(s);
    while (*enough - too_few > 1) {
        if (guess <= too_few || guess >= *enough) guess = (too_few + *enough) / 2;
        double error;
        IG_TRY(try_widening(s, 0, guess, &error));
        *(error <= s->search->aim ? enough : &too_few) = guess;
        guess = 2 * guess < (too_few + *enough) / 2 ? 2 * guess : 0;
    }
    for (size_t i = 0; i < *enough; i++) s->wide[s->suspects[i].layer] = true;
    return IG_OK;
}

/* The last of them is needed, but those ranked just ahead of it may only have been near it. */
static ig_status pardon_innocents(state *s, size_t widened) {
    for (size_t back = 2; back <= widened && back < 2 + MOST_PARDONS; back++) {
        size_t layer = s->suspects[widened - back].layer;
        double error;
        s->wide[layer] = false;
        IG_TRY(try_widening(s, 0, 0, &error));
        s->wide[layer] = error > s->search->aim;
    }
    return IG_OK;
}

ig_status ig_search_layers(ig_arena *arena, const ig_search *search, bool *wide) {
    state s = {.search = search,
               .wide = wide,
               .trial = IG_NEW(arena, bool, search->count),
               .suspects = IG_NEW(arena, suspect, search->count),
               .cuts = IG_NEW(arena, cut, search->count + 2),
               .error = search->none_wide,
               .cuts_left = 4 * bits_of(search->count)};
    size_t widened = 0;
    while (!widened) {
        IG_TRY(share_out_blame(&s));
        if (s.cuts_left > 0 && widen_culprits(&s)) {
            IG_TRY(try_widening(&s, 0, 0, &s.error));
            if (s.error <= search->aim) return IG_OK;
        } else {
            IG_TRY(rank_suspects(&s, &widened));
        }
    }
    IG_TRY(widen_worst(&s, &widened));
    return pardon_innocents(&s, widened);
}
