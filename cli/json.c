/* Builds and writes JSON, through Jansson. */
#include "json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_t *from_latin1(const uint8_t *bytes, size_t size) {
    char *utf8 = malloc(2 * size + 1);
    if (!utf8) return NULL;
    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] >= 0x80) utf8[length++] = (char)(0xC0 | bytes[i] >> 6);
        utf8[length++] = (char)(bytes[i] >= 0x80 ? bytes[i] & 0xBF : bytes[i]);
    }
    json_t *string = json_stringn(utf8, length);
    free(utf8);
    return string;
}

json_t *ig_json_bytes(const char *data, size_t size) {
    json_t *string = json_stringn(size ? data : "", size);
    return string ? string : from_latin1((const uint8_t *)data, size);
}

json_t *ig_json_text(const char *text) {
    return ig_json_bytes(text, strlen(text));
}

json_t *ig_json_finite(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *ig_json_array(const void *source, size_t count, ig_json_item_fn item) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(array, item(source, i)) == 0) continue;
        json_decref(array);
        return NULL;
    }
    return array;
}

static ig_status cannot_write(const char *path) {
    return ig_fail(IG_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
}

ig_status ig_print_json(json_t *value) {
    if (!value) return ig_no_memory();
    bool failed = json_dumpf(value, stdout, JSON_INDENT(1) | JSON_ENSURE_ASCII) || puts("") < 0;
    ig_status status = failed ? cannot_write("to standard output") : IG_OK;
    json_decref(value);
    return status;
}

ig_status ig_write_json(const char *path, json_t *value) {
    if (!value) return ig_no_memory();
    ig_status status = json_dump_file(value, path, JSON_INDENT(1)) ? cannot_write(path) : IG_OK;
    json_decref(value);
    return status;
}

ig_status ig_write_json_array(const char *path, const void *source, size_t count,
                              ig_json_item_fn item, int digits) {
    FILE *file = fopen(path, "w");
    if (!file) return cannot_write(path);
    ig_status status = IG_OK;
    fputc('[', file);
    for (size_t i = 0; i < count && !status; i++) {
        json_t *value = item(source, i);
        fputs(i ? ",\n" : "\n", file);
        if (json_dumpf(value, file, JSON_REAL_PRECISION(digits)) != 0)
            status = value ? cannot_write(path) : ig_no_memory();
        json_decref(value);
    }
    fputs("\n]\n", file);
    if (fclose(file) != 0 && !status) status = cannot_write(path);
    return status;
}
