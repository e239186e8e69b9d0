/* Everything that stops a model from running, or slows it. */
#ifndef IG_TOOLS_CHECK_H
#define IG_TOOLS_CHECK_H

#include <ingot/ingot.h>

#include "tools/remarks.h"

/* Adds every IG_PROBLEM and IG_DORMANT. Without the former, it builds the model with `options`, and
 * adds the layers that are IG_SLOW or IG_ON_HOST. Fails only if the file cannot be read or is an
 * engine, or memory runs out. */
ig_status ig_check_model(ig_arena *arena, const char *path, const ig_options *options,
                         ig_remarks *remarks);

#endif
