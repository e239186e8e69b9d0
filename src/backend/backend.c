/* Finding a back end's tactics. */
#include "backend/backend.h"

#include <string.h>

bool ig_tactic_fits(const ig_tactic *tactic, const ig_node *node) {
    return ig_op_is(node->op, tactic->domain, tactic->op) && tactic->fits(tactic, node);
}

const ig_tactic *ig_find_tactic(const ig_backend *backend, const char *name) {
    for (const ig_tactic *const *family = backend->families; *family; family++)
        for (const ig_tactic *tactic = *family; tactic->name; tactic++)
            if (!strcmp(tactic->name, name)) return tactic;
    return NULL;
}
