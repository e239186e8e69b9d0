/* Finding a back end's tactics. */
#include "backend/backend.h"

#include <string.h>

#include "ops/plugins.h"

bool ig_tactic_is_for(const ig_tactic *tactic, const ig_op *op) {
    return tactic->op ? ig_op_is(op, tactic->domain, tactic->op) : ig_plugin_of(op) != NULL;
}

bool ig_tactic_fits(const ig_tactic *tactic, const ig_node *node) {
    return ig_tactic_is_for(tactic, node->op) && tactic->fits(tactic, node);
}

const ig_tactic *ig_find_tactic(const ig_backend *backend, const char *name) {
    for (const ig_tactic *const *family = backend->families; *family; family++)
        for (const ig_tactic *tactic = *family; tactic->name; tactic++)
            if (!strcmp(tactic->name, name)) return tactic;
    return NULL;
}
