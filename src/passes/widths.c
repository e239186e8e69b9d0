/* The cheapest widths for trees of parts, from the leaves up and then back down. */
#include "passes/widths.h"

#include <math.h>

static double narrow_seconds(const ig_width_choice *c, bool gets_codes) {
    return c->seconds[IG_NARROW] + (gets_codes ? 0 : c->conversion_seconds);
}

void ig_choose_widths(ig_width_choice *all, size_t count) {
    for (size_t i = count; i-- > 0;)
        for (int width = IG_WIDE; all[i].source && width < IG_WIDTHS; width++)
            all[i].source->seconds[width] +=
                fmin(all[i].seconds[IG_WIDE], narrow_seconds(&all[i], width == IG_NARROW));
    for (ig_width_choice *c = all; c < all + count; c++)
        c->is_narrow = narrow_seconds(c, c->source && c->source->is_narrow) < c->seconds[IG_WIDE];
}
