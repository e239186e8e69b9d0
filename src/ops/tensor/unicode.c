/* Reading and writing UTF-8. */
#include "ops/tensor/unicode.h"

enum { LONGEST_ENCODING = 4 };

/* Indexed by the length of an encoding. */
static const int32_t least_character[] = {0, 0, 0x80, 0x800, 0x10000};
static const uint8_t lead_bits[] = {0, 0, 0xC0, 0xE0, 0xF0};

int32_t ig_next_character(ig_string text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    size_t left = text.size - (*at)++, length = LONGEST_ENCODING;
    if (bytes[0] < 0x80) return bytes[0];
    while (bytes[0] < lead_bits[length]) length--;
    if (length < 2 || length > left) return IG_MALFORMED_CHARACTER;
    int32_t character = bytes[0] - lead_bits[length];
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return IG_MALFORMED_CHARACTER;
        character = character << 6 | (bytes[i] & 0x3F);
    }
    if (character < least_character[length] || character > IG_LAST_CHARACTER)
        return IG_MALFORMED_CHARACTER;
    *at += length - 1;
    return character;
}

bool ig_is_white_space(int32_t character) {
    static const int32_t ranges[][2] = {
        {'\t', '\r'},     {' ', ' '},       {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
        {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
    for (size_t i = 0; i < IG_COUNT_OF(ranges) && character >= ranges[i][0]; i++)
        if (character <= ranges[i][1]) return true;
    return false;
}

static size_t encode(int32_t character, char *bytes) {
    size_t length = LONGEST_ENCODING;
    while (character < least_character[length]) length--;
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(lead_bits[length] | character);
    return length;
}

ig_string ig_text_case(ig_arena *arena, const ig_cases *cases, ig_string text, bool upper) {
    /* ASCII stays ASCII, and any other character is already half the longest encoding. */
    char *changed = IG_NEW(arena, char, 2 * text.size + 1);
    size_t size = 0;
    for (size_t at = 0; at < text.size;) {
        int32_t character = ig_next_character(text, &at);
        if (character == IG_MALFORMED_CHARACTER)
            changed[size++] = text.data[at - 1];
        else
            size += encode(ig_character_case(cases, character, upper), changed + size);
    }
    return (ig_string){changed, size};
}
