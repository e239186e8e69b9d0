/* Matching a name against a pattern. */
#include "base/pattern.h"

#include <string.h>

bool ig_pattern_matches(ig_string pattern, const char *name) {
    const char *star = memchr(pattern.data, '*', pattern.size);
    size_t length = strlen(name);
    if (!star) return length == pattern.size && !memcmp(pattern.data, name, length);
    size_t head = (size_t)(star - pattern.data), tail = pattern.size - head - 1;
    return length >= head + tail && !memcmp(pattern.data, name, head) &&
           !memcmp(star + 1, name + length - tail, tail);
}

bool ig_name_matches(const char *pattern, const char *name) {
    return ig_pattern_matches((ig_string){pattern, strlen(pattern)}, name);
}
