/* Made-up inputs, the same on every call. */
#ifndef IG_API_RANDOM_INPUTS_H
#define IG_API_RANDOM_INPUTS_H

#include <ingot/ingot.h>

#include "base/tensor.h"

typedef IG_LIST(ig_tensor *) ig_tensor_list;

/* Fills tensors that are bound to `context`, beside its other inputs. Floats are uniform between
 * -1 and 1. Integers may be indices, masks or sizes, so trial runs find, for each tensor, a range
 * that the model accepts. */
ig_status ig_randomise_inputs(const ig_engine *engine, ig_context *context, ig_tensor_list tensors);
/* Gives such inputs other values. Integers only change places, so the model still accepts them. */
void ig_vary_inputs(ig_tensor_list tensors, uint64_t seed);

#endif
