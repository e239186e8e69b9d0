/* The nodes that are to become one ingot.Chain. */
#ifndef IG_PASSES_CHAINS_H
#define IG_PASSES_CHAINS_H

#include "passes/patch.h"

enum { IG_MAX_LINKS = 32 };

typedef struct ig_link {
    ig_node *node;
    int copies;    /* of its code in the kernel, at most */
    bool repeated; /* an element of it may be computed for many of the result's */
    bool shared;   /* others read it too, so it stays in the graph for now */
} ig_link;

/* In reverse order of execution: the first makes the result. */
typedef struct ig_links {
    int count;
    ig_link at[IG_MAX_LINKS];
} ig_links;

/* NULL if the node, which may be NULL, is not among them. */
const ig_link *ig_find_link(const ig_links *links, const ig_node *node);
/* Adds the Chain, and returns its result. They have at most IG_CHAIN_SETTINGS settings. */
ig_value *ig_patch_chain(ig_patch *p, const ig_links *links);

#endif
