/* Case mappings from Windows' invariant locale. */
#include "base/cases.h"

#include "base/windows/text.h"

enum { FIRST_PAIR = 0x10000, SURROGATE_BITS = 10, SURROGATE_MASK = (1 << SURROGATE_BITS) - 1 };

struct ig_cases {
    const wchar_t *locale;
};

ig_status ig_load_cases(ig_arena *arena, const ig_cases **cases) {
    (void)arena;
    static const ig_cases invariant = {LOCALE_NAME_INVARIANT};
    *cases = &invariant;
    return IG_OK;
}

int32_t ig_character_case(const ig_cases *cases, int32_t character, bool upper) {
    wchar_t given[2] = {(wchar_t)character}, mapped[2];
    int units = character < FIRST_PAIR ? 1 : 2;
    if (units == 2) {
        given[0] = (wchar_t)(HIGH_SURROGATE_START + ((character - FIRST_PAIR) >> SURROGATE_BITS));
        given[1] = (wchar_t)(LOW_SURROGATE_START + (character & SURROGATE_MASK));
    }
    DWORD mapping = LCMAP_LINGUISTIC_CASING | (upper ? LCMAP_UPPERCASE : LCMAP_LOWERCASE);
    if (LCMapStringEx(cases->locale, mapping, given, units, mapped, units, NULL, NULL, 0) != units)
        return character;
    if (units == 1) return mapped[0];
    return FIRST_PAIR + ((mapped[0] & SURROGATE_MASK) << SURROGATE_BITS) +
           (mapped[1] & SURROGATE_MASK);
}
