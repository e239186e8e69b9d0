/* Reading and writing calibration caches. */
#include "api/accuracy/range_cache.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/os.h"
#include "onnx/wire.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HEADER "a header such as TRT-8601-EntropyCalibration2"

static char *trim(char *text) {
    while (isspace((unsigned char)*text)) text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1])) text[--length] = '\0';
    return text;
}

static ig_status unexpected(const char *found, const char *expected) {
    return ig_fail(IG_BAD_ARGUMENT, "found '%.60s', expected %s", found, expected);
}

/* The format has no checksum, but a file that stops inside a scale has been cut short. */
static ig_status read_range(char *line, bool ends_file, ig_tensor_range *range) {
    char *colon = strrchr(line, ':');
    if (!colon || colon == line) return unexpected(line, "a tensor's name, a colon and a scale");
    *colon = '\0';
    const char *digits = trim(colon + 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (!length || length > 8 || digits[length])
        return unexpected(digits, "up to 8 hexadecimal digits");
    float peak = IG_LARGEST_INT8 * ig_float_from_bits(strtoul(digits, NULL, 16));
    if (!(peak >= 0)) return unexpected(digits, "the bits of a positive float32");
    if (ends_file && length < 8 && peak > 0)
        return unexpected(digits, "8 digits: the file is truncated");
    *range = (ig_tensor_range){.tensor = trim(line), .low = -peak, .high = peak};
    return IG_OK;
}

/* Cuts the next line off `*rest`, which becomes NULL after the last. */
static char *next_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
    *end = '\0';
    return trim(line);
}

static ig_status read_lines(ig_arena *arena, char *rest, ig_tensor_ranges *ranges) {
    bool has_header = false;
    for (size_t number = 1; rest; number++) {
        char *line = next_line(&rest);
        if (!*line) continue;
        if (!has_header) {
            has_header = !strncasecmp(line, "TRT-", 4);
            if (!has_header) return ig_where(unexpected(line, HEADER), "line %zu", number);
            continue;
        }
        ig_tensor_range range;
        IG_TRY(ig_where(read_range(line, !rest, &range), "line %zu", number));
        IG_PUSH(arena, *ranges, range);
    }
    return has_header ? IG_OK : ig_fail(IG_BAD_ARGUMENT, "it is empty, expected " HEADER);
}

ig_status ig_read_range_cache(ig_arena *arena, const char *path, ig_tensor_ranges *ranges) {
    ig_bytes file;
    IG_TRY(ig_map_file(arena, path, &file));
    char *text = ig_text(arena, file.data, file.size);
    if (strlen(text) != file.size)
        return ig_fail(IG_BAD_ARGUMENT, "%s: it holds zero bytes, expected text in UTF-8", path);
    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) text += strlen(BYTE_ORDER_MARK);
    return ig_where(read_lines(arena, text, ranges), "%s", path);
}

static void append(ig_writer *w, const char *text) {
    ig_write_raw(w, (ig_bytes){text, strlen(text)});
}

ig_status ig_write_range_cache(ig_arena *arena, const char *path, ig_calibration method,
                               const ig_tensor_ranges *ranges) {
    ig_writer w = {.arena = arena};
    append(&w, method == IG_CALIBRATE_MIN_MAX ? "TRT-8601-MinMaxCalibration\n"
                                              : "TRT-8601-EntropyCalibration2\n");
    for (size_t i = 0; i < ranges->count; i++) {
        const ig_tensor_range *range = &ranges->items[i];
        if (strpbrk(range->tensor, "\r\n")) continue; /* the format cannot hold such a name */
        float scale = ig_symmetric_scale(range);
        uint32_t bits;
        memcpy(&bits, &scale, sizeof bits);
        append(&w, ig_format(arena, "%s: %08" PRIx32 "\n", range->tensor, bits));
    }
    ig_bytes text = ig_written(&w);
    return ig_write_file(path, &text, 1);
}
