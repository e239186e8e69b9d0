/* Case mappings from the C library. */
#define _POSIX_C_SOURCE 200809L
#include "base/cases.h"

#include <locale.h>
#include <wctype.h>

struct ig_cases {
    locale_t locale;
};

static void unload_cases(void *argument) {
    const ig_cases *cases = argument;
    if (cases->locale) freelocale(cases->locale);
}

ig_status ig_load_cases(ig_arena *arena, const ig_cases **cases) {
    ig_cases *loaded = IG_NEW(arena, ig_cases, 1);
    ig_arena_defer(arena, unload_cases, loaded);
    loaded->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    *cases = loaded;
    if (loaded->locale) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "changing case needs the system's C.UTF-8 locale");
}

int32_t ig_character_case(const ig_cases *cases, int32_t character, bool upper) {
    return (int32_t)(upper ? towupper_l((wint_t)character, cases->locale)
                           : towlower_l((wint_t)character, cases->locale));
}
