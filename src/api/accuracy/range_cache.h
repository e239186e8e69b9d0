/* TensorRT's calibration cache: a header, then a tensor's name and scale on each line. */
#ifndef IG_API_ACCURACY_RANGE_CACHE_H
#define IG_API_ACCURACY_RANGE_CACHE_H

#include <ingot/precision.h>

#include "runtime/precision.h"

/* Appends the file's ranges, which are symmetric. */
ig_status ig_read_range_cache(ig_arena *arena, const char *path, ig_tensor_ranges *ranges);
ig_status ig_write_range_cache(ig_arena *arena, const char *path, ig_calibration method,
                               const ig_tensor_ranges *ranges);

#endif
