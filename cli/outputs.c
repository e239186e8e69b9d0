/* Prints and exports the last run's outputs. */
#include "command.h"
#include "console.h"
#include "json.h"

#include <ctype.h>
#include <ingot/precision.h>
#include <math.h>
#include <string.h>

enum { PRINTED_DIGITS = 6, LONGEST_FILE_NAME = 150 };

void ig_add_entries(ig_arena *arena, const char *name, const ig_tensor *value,
                    ig_entries *entries) {
    if (value->kind == IG_TENSOR) {
        ig_entry e = {name, ig_join_dims(arena, value->rank, value->dim, 'x'), value};
        IG_PUSH(arena, *entries, e);
    }
    for (size_t i = 0; value->kind == IG_SEQUENCE && i < (size_t)value->dim[0]; i++)
        ig_add_entries(arena, ig_format(arena, "%s[%zu]", name, i), ig_tensor_item(value, i),
                       entries);
}

size_t ig_own_output_count(const ig_engine *engine) {
    return ig_engine_output_count(engine) - ig_engine_marked_count(engine);
}

int ig_exact_digits(const ig_tensor *tensor) {
    return ig_real_view(tensor).dtype == IG_FLOAT64 ? IG_FLOAT64_DIGITS : IG_FLOAT32_DIGITS;
}

void ig_print_elements(FILE *stream, const ig_tensor *tensor, int digits) {
    ig_tensor real = ig_real_view(tensor);
    for (int64_t i = 0, count = ig_count(&real); i < count; i++) {
        if (i) putc(' ', stream);
        if (real.dtype == IG_STRING) {
            const ig_string *string = (const ig_string *)real.data + i;
            ig_print_text(stream, string->data, string->size);
        } else {
            fputs(ig_format_element(&real, i, digits).text, stream);
        }
    }
    putc('\n', stream);
}

static void print_entry(const ig_entry *e) {
    ig_info("%s: (%s)", e->name, e->dimensions);
    ig_print_elements(ig_start_line('I'), e->tensor, PRINTED_DIGITS);
}

/* What a JSON number cannot hold is written as a string. */
static json_t *element_json(const void *source, size_t position) {
    const ig_tensor *tensor = source;
    int64_t index = (int64_t)position;
    if (tensor->dtype == IG_STRING) {
        const ig_string *string = (const ig_string *)tensor->data + index;
        return ig_json_bytes(string->data, string->size);
    }
    if (ig_is_float(tensor->dtype)) {
        double value = ig_get(tensor, index);
        if (isfinite(value)) return json_real(value);
        return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    }
    int64_t value = ig_get_int(tensor, index);
    if (tensor->dtype != IG_UINT64 || value >= 0) return json_integer(value);
    return json_string(ig_format_element(tensor, index, 0).text);
}

static json_t *entry_json(const void *entries, size_t index) {
    const ig_entry *e = (const ig_entry *)entries + index;
    ig_tensor real = ig_real_view(e->tensor);
    return json_pack("{so ss so}", "name", ig_json_text(e->name), "dimensions", e->dimensions,
                     "values", ig_json_array(&real, (size_t)ig_count(&real), element_json));
}

static ig_status export_entries(const char *path, const ig_entries *entries) {
    int digits = IG_FLOAT32_DIGITS;
    for (size_t i = 0; i < entries->count; i++)
        digits = (int)ig_max(digits, ig_exact_digits(entries->items[i].tensor));
    return ig_write_json_array(path, entries->items, entries->count, entry_json, digits);
}

const char *ig_safe_file_name(ig_arena *arena, const char *text) {
    char *name = ig_format(arena, "%s", text);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-,", *at)) *at = '_';
    size_t length = strlen(name);
    if (length <= LONGEST_FILE_NAME) return name;
    int kept = (LONGEST_FILE_NAME - 3) / 2;
    return ig_format(arena, "%.*s...%s", kept, name, name + length - kept);
}

/* trtexec's name for a raw file: name.input.1.3.8.8.fp32.raw */
static const char *raw_file_name(ig_arena *arena, const ig_entry *e, const char *side) {
    const ig_tensor *t = e->tensor;
    const char *dims = ig_join_dims(arena, t->rank, t->dim, '.');
    return ig_safe_file_name(arena, ig_format(arena, "%s.%s.%s%s%s.raw", e->name, side, dims,
                                              t->rank ? "." : "", ig_precision_name(t->dtype)));
}

static ig_status write_raw_files(ig_arena *arena, const ig_entries *entries, const char *side) {
    ig_map written = {0};
    for (size_t i = 0; i < entries->count; i++) {
        const ig_entry *e = &entries->items[i];
        if (e->tensor->dtype == IG_STRING) {
            ig_warn("The %s '%s' holds strings, which have no raw form", side, e->name);
            continue;
        }
        /* Different names may have been reduced to the same characters. */
        const char *path = raw_file_name(arena, e, side);
        while (ig_map_find(&written, path)) path = ig_format(arena, "%zu.%s", i, path);
        ig_map_set(arena, &written, path, &written);
        ig_bytes contents = {e->tensor->data, ig_tensor_bytes(e->tensor)};
        IG_TRY(ig_write_file(path, &contents, 1));
        ig_info("Wrote %s '%s' to %s", side, e->name, path);
    }
    return IG_OK;
}

static ig_status write_raw_inputs(const ig_job *job) {
    ig_entries inputs = {0};
    for (size_t i = 0; i < ig_engine_input_count(job->engine); i++)
        ig_add_entries(job->arena, ig_port_name(ig_engine_input(job->engine, i)), job->inputs[i],
                       &inputs);
    return write_raw_files(job->arena, &inputs, "input");
}

ig_status ig_report_outputs(const ig_job *job) {
    const ig_settings *s = job->settings;
    ig_entries outputs = {0};
    for (size_t i = 0; i < ig_own_output_count(job->engine); i++)
        ig_add_entries(job->arena, ig_port_name(ig_engine_output(job->engine, i)),
                       ig_context_output(job->context, i), &outputs);
    if (s->dump_output) ig_info("Output Tensors:");
    for (size_t i = 0; s->dump_output && i < outputs.count; i++) print_entry(&outputs.items[i]);
    if (s->export_output) IG_TRY(export_entries(s->export_output, &outputs));
    if (!s->dump_raw) return IG_OK;
    IG_TRY(write_raw_inputs(job));
    return write_raw_files(job->arena, &outputs, "output");
}
