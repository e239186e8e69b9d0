/* The upper and lower case of characters, from the system's tables. */
#ifndef IG_BASE_CASES_H
#define IG_BASE_CASES_H

#include "base/arena.h"

/* Unicode's one-to-one case mappings, whatever locale the process has set. */
typedef struct ig_cases ig_cases;

/* They last as long as the arena. */
ig_status ig_load_cases(ig_arena *arena, const ig_cases **cases);
int32_t ig_character_case(const ig_cases *cases, int32_t character, bool upper);

#endif
