/* Copies rows of a narrower instruction set, to fit only where their wide twins do not. */
#include "cpu/narrow.h"

static struct {
    const char *name, *borrowed_name;
    const ig_tactic *narrow, *wide;
} loans[] = {
#define LOAN(name_)                                                                                \
    { .name = (name_), .borrowed_name = name_ "_narrow" }
    LOAN("depthwise_sliding"), LOAN("grouped_sliding"), LOAN("winograd4_24"),
    LOAN("winograd4_compact"), LOAN("winograd4_flat"),
#undef LOAN
};

ig_tactic ig_narrow_tactics[IG_COUNT_OF(loans) + 1];

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    const ig_tactic *narrow = loans[tactic - ig_narrow_tactics].narrow;
    const ig_tactic *wide = loans[tactic - ig_narrow_tactics].wide;
    return narrow->fits(narrow, node) && !wide->fits(wide, node);
}

void ig_borrow_narrow_tactics(const ig_backend *narrow, const ig_backend *wide) {
    for (size_t i = 0; i < IG_COUNT_OF(loans); i++) {
        loans[i].narrow = ig_find_tactic(narrow, loans[i].name);
        loans[i].wide = ig_find_tactic(wide, loans[i].name);
        ig_narrow_tactics[i] = *loans[i].narrow;
        ig_narrow_tactics[i].name = loans[i].borrowed_name;
        ig_narrow_tactics[i].fits = fits;
    }
}
