/* What the CPU's and the GPU's tactic checks share: guarded buffers, comparing, and coverage. */
#ifndef IG_TESTS_PORTS_H
#define IG_TESTS_PORTS_H

#include "backend/backend.h"
#include "support/layer.h"

enum { FILLER = 0xFF }; /* as floats these bytes are NaN, which spoils whatever reads them */

bool is_filler(const unsigned char *bytes, size_t size);
/* Aligned filler, with more of it on both sides for guards_hold to look at. */
unsigned char *guarded_block(ig_arena *arena, size_t size);
bool guards_hold(const unsigned char *block, size_t size);

size_t element_bytes(const ig_tensor *tensor);
int64_t row_length(const ig_tensor *tensor);
/* From the first element to the end of the last. */
size_t span_bytes(const ig_tensor *tensor);
/* Whether there is still filler between its rows. */
bool gaps_hold(const ig_tensor *tensor);

/* NULL unless that input is a constant. */
const ig_tensor *constant_input(const test_layer *layer, int index);
/* Its data is NULL if the tactic packs nothing. */
ig_bytes pack_weights(const test_layer *layer, const ig_tactic *tactic, ig_arena *arena);

/* Describes the first element beyond the tactic's tolerance, or returns NULL. Each may also be out
 * by `rounding` times its own size. */
const char *find_difference(test_layer *layer, const ig_tactic *tactic, const ig_tensor *found,
                            const ig_tensor *expected, double rounding);

void mark_checked(const ig_tactic *tactic);
/* Fails unless all the back end's tactics for the operator have been marked. */
void assert_backend_checked(const ig_backend *backend, const ig_op *op);

#endif
