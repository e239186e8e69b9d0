/* AVX2's tactics, lent to AVX-512 for the layers whose channels are too few for its own. */
#ifndef IG_CPU_NARROW_H
#define IG_CPU_NARROW_H

#include "backend/backend.h"

/* A family, which is empty until ig_borrow_narrow_tactics has returned. */
extern ig_tactic ig_narrow_tactics[];

/* Called once. */
void ig_borrow_narrow_tactics(const ig_backend *narrow, const ig_backend *wide);

#endif
