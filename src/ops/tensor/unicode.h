/* Reading UTF-8, and changing the case of characters. */
#ifndef IG_OPS_TENSOR_UNICODE_H
#define IG_OPS_TENSOR_UNICODE_H

#include "base/cases.h"

enum { IG_LAST_CHARACTER = 0x10FFFF, IG_MALFORMED_CHARACTER = -1 };

/* The character at `*at`, which is before the end and moves past it. A malformed one is one byte.
 */
int32_t ig_next_character(ig_string text, size_t *at);
bool ig_is_white_space(int32_t character);

/* Malformed bytes stay as they are. */
ig_string ig_text_case(ig_arena *arena, const ig_cases *cases, ig_string text, bool upper);

#endif
