/* What GroupQueryAttention's reference kernel shares with its tactic. */
#ifndef IG_OPS_CONTRIB_GROUP_QUERY_ATTENTION_H
#define IG_OPS_CONTRIB_GROUP_QUERY_ATTENTION_H

#include "base/tensor.h"

/* Writes how many tokens each batch item has before this step and after it, or refuses seqlens_k.
 * `in` holds the operator's inputs, which have passed its shape rule. */
ig_status ig_count_cached_tokens(const ig_tensor *const *in, int64_t *before, int64_t *after);

#endif
