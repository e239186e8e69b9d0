/* JSON files. A NULL json_t means that memory ran out, and every function here passes it on. */
#ifndef IG_CLI_JSON_H
#define IG_CLI_JSON_H

#include "tools/common.h"

#include <jansson.h>

/* Significant digits that bring a float32 or a float64 back unchanged. */
enum { IG_FLOAT32_DIGITS = 9, IG_FLOAT64_DIGITS = 17 };

/* If the bytes are not UTF-8, each is read as the character of that number. */
json_t *ig_json_bytes(const char *data, size_t size);
json_t *ig_json_text(const char *text);
/* null for a NaN or an infinity. */
json_t *ig_json_finite(double value);

typedef json_t *(*ig_json_item_fn)(const void *source, size_t index);

json_t *ig_json_array(const void *source, size_t count, ig_json_item_fn item);
/* These two consume the value. */
ig_status ig_print_json(json_t *value);
ig_status ig_write_json(const char *path, json_t *value);
/* Writes an array with an item to a line, holding only one of them at a time. */
ig_status ig_write_json_array(const char *path, const void *source, size_t count,
                              ig_json_item_fn item, int digits);

#endif
