/* Building from what an engine holds. */
#ifndef IG_API_REBUILD_H
#define IG_API_REBUILD_H

#include "runtime/engine.h"

/* Copies the image's source, and builds it with the image's settings and its plans' choices, timing
 * nothing. `options` count as they do for loading. */
ig_status ig_build_from_image(const ig_engine_image *image, const ig_options *options,
                              ig_engine **engine);

#endif
