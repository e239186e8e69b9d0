/* Giving offsets to values, so that those whose lifetimes overlap share no address. */
#ifndef IG_RUNTIME_OFFSETS_H
#define IG_RUNTIME_OFFSETS_H

#include "runtime/frame.h"

/* Sets each root's `offset`, and returns the bytes that they span. They are in the order of their
 * births, and keep it. */
size_t ig_assign_offsets(ig_arena *scratch, ig_slot *const *roots, size_t count, int alignment);

#endif
