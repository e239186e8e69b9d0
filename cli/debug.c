/* Writes debug tensors: those that were marked, and so follow the model's own outputs. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/npy.h"

#include <errno.h>
#include <ingot/precision.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

ig_status ig_check_debug_flags(const ig_job *job) {
    const ig_debug_flags *f = &job->settings->debug;
    if (job->settings->load_engine && (f->marked.count || f->marks_unfused))
        ig_warn("A loaded engine keeps the debug tensors that it was built with");
    if (f->formats && !f->marked.count && !ig_engine_marked_count(job->engine))
        ig_warn("--saveAllDebugTensors has nothing to save: build with --markDebug or "
                "--markUnfusedTensorsAsDebugTensors");
    return ig_check_names(job, "--saveDebugTensors", &f->files, ig_engine_output);
}

static ig_status write_numbers(ig_arena *arena, const char *path, const ig_tensor *tensor) {
    if (ig_has_extension(path, "npy")) return ig_write_npy(arena, path, tensor);
    return ig_write_file(path, &(ig_bytes){tensor->data, ig_tensor_bytes(tensor)}, 1);
}

static ig_status save_named(const ig_job *job, const ig_named *file) {
    const ig_tensor *tensor = NULL;
    for (size_t i = 0; i < ig_engine_output_count(job->engine); i++)
        if (!strcmp(file->name, ig_port_name(ig_engine_output(job->engine, i))))
            tensor = ig_context_output(job->context, i);
    if (!tensor || tensor->kind != IG_TENSOR || tensor->dtype == IG_STRING)
        return ig_fail(IG_BAD_ARGUMENT, "'%s' is not one tensor of numbers", file->name);
    IG_TRY(write_numbers(job->arena, file->path, tensor));
    ig_info("Wrote debug tensor '%s' to %s", file->name, file->path);
    return IG_OK;
}

/* ---- All of them ---- */

/* The elements on one line, as --dumpOutput has them, but with all their digits. */
static ig_status write_text(ig_arena *arena, const char *path, const ig_tensor *tensor) {
    const char *draft;
    IG_TRY(ig_temporary_file(arena, &draft));
    FILE *stream = fopen(draft, "wb");
    if (stream) ig_print_elements(stream, tensor, ig_exact_digits(tensor));
    if (!stream || (ferror(stream) | fclose(stream)))
        return ig_fail(IG_IO_ERROR, "cannot write '%s': %s", draft, strerror(errno));
    ig_bytes text;
    IG_TRY(ig_map_file(arena, draft, &text));
    return ig_write_file(path, &text, 1);
}

/* The figures are of the finite elements. */
static json_t *summary_json(const void *entries, size_t index) {
    const ig_entry *e = (const ig_entry *)entries + index;
    ig_tensor real = ig_real_view(e->tensor);
    int64_t count = real.dtype == IG_STRING ? 0 : ig_count(&real), nans = 0, infinities = 0;
    double low = INFINITY, high = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = ig_get(&real, i);
        nans += isnan(value) != 0;
        infinities += isinf(value) != 0;
        if (!isfinite(value)) continue;
        low = fmin(low, value);
        high = fmax(high, value);
        sum += value;
    }
    int64_t finite = count - nans - infinities;
    return json_pack("{so ss ss so so so sI sI}", "name", ig_json_text(e->name), "dimensions",
                     e->dimensions, "type", ig_precision_name(e->tensor->dtype), "min",
                     ig_json_finite(low), "max", ig_json_finite(high), "mean",
                     ig_json_finite(finite ? sum / (double)finite : NAN), "nans", (json_int_t)nans,
                     "infinities", (json_int_t)infinities);
}

static bool wants(const ig_job *job, enum ig_debug_format format) {
    return job->settings->debug.formats >> format & 1;
}

static ig_status save_entry(const ig_job *job, size_t index, const ig_entry *e) {
    ig_arena *arena = job->arena;
    const char *stem = ig_safe_file_name(arena, ig_format(arena, "%04zu_%s", index, e->name));
    if (wants(job, IG_STRING_FORMAT))
        IG_TRY(write_text(arena, ig_format(arena, "%s.str", stem), e->tensor));
    if (e->tensor->dtype == IG_STRING) return IG_OK;
    if (wants(job, IG_NUMPY_FORMAT))
        IG_TRY(write_numbers(arena, ig_format(arena, "%s.npy", stem), e->tensor));
    if (!wants(job, IG_RAW_FORMAT)) return IG_OK;
    return write_numbers(arena, ig_format(arena, "%s.raw", stem), e->tensor);
}

static bool is_marked(const ig_job *job, size_t output) {
    const ig_text_list *names = &job->settings->debug.marked;
    for (size_t i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], ig_port_name(ig_engine_output(job->engine, output))))
            return true;
    return false;
}

static ig_status save_all(const ig_job *job) {
    ig_entries entries = {0};
    size_t own = ig_own_output_count(job->engine);
    for (size_t i = 0; i < ig_engine_output_count(job->engine); i++)
        if (i >= own || is_marked(job, i))
            ig_add_entries(job->arena, ig_port_name(ig_engine_output(job->engine, i)),
                           ig_context_output(job->context, i), &entries);
    for (size_t i = 0; i < entries.count; i++) IG_TRY(save_entry(job, i, &entries.items[i]));
    ig_info("Wrote %zu debug tensors to this folder", entries.count);
    if (!wants(job, IG_SUMMARY_FORMAT)) return IG_OK;
    return ig_write_json_array("tensor_summary.json", entries.items, entries.count, summary_json,
                               IG_FLOAT32_DIGITS);
}

ig_status ig_save_debug_tensors(const ig_job *job) {
    const ig_debug_flags *f = &job->settings->debug;
    for (size_t i = 0; i < f->files.count; i++)
        IG_TRY(ig_where(save_named(job, &f->files.items[i]), "--saveDebugTensors"));
    return f->formats ? save_all(job) : IG_OK;
}
