/* Compiling a group of elementwise nodes into a program. */
#ifndef IG_PASSES_GROUP_H
#define IG_PASSES_GROUP_H

#include "graph/program.h"
#include "passes/match.h"

/* Nodes in execution order; the last one gives the result. */
typedef struct ig_group {
    int count;
    ig_node *nodes[IG_MAX_INSTRUCTIONS];
} ig_group;

typedef struct ig_compiled_group {
    ig_program program;
    int operand_count;
    ig_value *operands[IG_MAX_OPERANDS];
} ig_compiled_group;

bool ig_group_has(const ig_group *group, const ig_node *node);
/* Whether the group's nodes are the value's only readers. */
bool ig_group_keeps(const ig_group *group, const ig_value *value);
/* False if the group is full. */
bool ig_group_add(ig_group *group, ig_node *node);
/* False if a node has no equivalent in a program, or the whole does not fit in one. `first`, unless
 * NULL, becomes operand 0. Constants of one element are not operands. */
bool ig_compile_group(const ig_group *group, ig_value *first, ig_compiled_group *compiled);

#endif
