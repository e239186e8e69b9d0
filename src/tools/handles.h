/* Places for the library's handles. Each starts as NULL, and the arena frees what is put there,
 * latest slot first. */
#ifndef IG_TOOLS_HANDLES_H
#define IG_TOOLS_HANDLES_H

#include <ingot/ingot.h>

#include "tools/common.h"

ig_options **ig_options_slot(ig_arena *arena);
ig_engine **ig_engine_slot(ig_arena *arena);
ig_context **ig_context_slot(ig_arena *arena);

#endif
