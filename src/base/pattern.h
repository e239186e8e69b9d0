/* Names with a wildcard, as users give them for inputs, layers and tactics. */
#ifndef IG_BASE_PATTERN_H
#define IG_BASE_PATTERN_H

#include <ingot/ingot.h>

/* The first `*` in a pattern matches any run of characters. */
bool ig_pattern_matches(ig_string pattern, const char *name);
/* The same, for a pattern that is a whole C string. */
bool ig_name_matches(const char *pattern, const char *name);

#endif
