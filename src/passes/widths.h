/* Choosing which parts of a model are 8-bit, when a part's time depends on the one before it. */
#ifndef IG_PASSES_WIDTHS_H
#define IG_PASSES_WIDTHS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum ig_width { IG_WIDE, IG_NARROW, IG_WIDTHS } ig_width;

/* Each has at most one source, so together they form trees. */
typedef struct ig_width_choice {
    struct ig_width_choice *source; /* an earlier one that could write its codes, or NULL */
    double seconds[IG_WIDTHS];
    double conversion_seconds; /* added if it is narrow, unless its source is too */
    bool is_narrow;
} ig_width_choice;

/* Finds the cheapest widths for each tree, so that a part may lose a little to keep its neighbours
 * in 8 bits, and a run of small gains may pay for one conversion. Overwrites `seconds`. */
void ig_choose_widths(ig_width_choice *all, size_t count);

#endif
