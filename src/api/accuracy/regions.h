/* Setting a fused graph with INT8 layers beside the same model's without them.
 *
 * The two fuse differently, so their layers do not correspond. A region is the smallest set of the
 * model's nodes that each graph computes by layers of its own. Comparing regions counts every
 * conversion and every fusion that INT8 breaks, whichever rule made it. */
#ifndef IG_API_ACCURACY_REGIONS_H
#define IG_API_ACCURACY_REGIONS_H

#include "builder/builder.h"
#include "passes/widths.h"

typedef struct ig_regions {
    size_t count;
    ig_width_choice *choices; /* by region, with estimated seconds */
    ig_name_list *layers;     /* by region: its INT8 layers, unless one of them is demanded */
    size_t layer_count;       /* in all those lists */
    uint64_t digest;          /* of all in the two graphs that their speed depends on */
    ig_map by_origin;
} ig_regions;

/* Drafts both graphs in `scratch`. The regions live in `arena`, and borrow nothing. */
ig_status ig_find_regions(const ig_build builds[IG_WIDTHS], ig_arena *scratch, ig_arena *arena,
                          ig_regions *regions);
/* The region of a layer from any plan of either build, or NULL if it has none. */
ig_width_choice *ig_region_of(const ig_regions *regions, const ig_node *node);

#endif
