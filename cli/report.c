/* --exportReport: one page, made of report/page.html, this run's data as JSON, and report/page.js.
 */
#include "command.h"
#include "json.h"

#include "tools/inspect.h"
#include "tools/statistics.h"

#include <ingot/profiling.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const char ig_report_html[], ig_report_js[];

enum { BINS = 40 };

static json_t *bin_json(const void *bins, size_t index) {
    return json_integer(((const json_int_t *)bins)[index]);
}

/* The bins end at the 99th percentile, so that one stall does not squeeze the rest into one. */
static json_t *latency_json(const ig_number_list *laps) {
    ig_summary summary = ig_summarise(laps->items, laps->count);
    double p99 = ig_percentile(laps->items, laps->count, 99);
    double low = summary.min, high = fmax(p99, 1.01 * low + 1e-6);
    json_int_t bins[BINS] = {0};
    for (size_t i = 0; i < laps->count; i++)
        bins[(int)fmin(BINS - 1, BINS * (laps->items[i] - low) / (high - low))]++;
    return json_pack("{sI sf sf sf sf so}", "runs", (json_int_t)laps->count, "low", low, "high",
                     high, "median", summary.median, "p99", p99, "bins",
                     ig_json_array(bins, BINS, bin_json));
}

static json_t *port_json(ig_arena *arena, const ig_port *port) {
    const char *type = ig_format(arena, "%s[", ig_dtype_name(ig_port_dtype(port)));
    for (int axis = 0; axis < ig_port_rank(port); axis++) {
        const char *name = ig_port_dim_name(port, axis);
        int64_t size = ig_port_dim(port, axis);
        if (size >= 0) name = ig_format(arena, "%lld", (long long)size);
        type = ig_format(arena, "%s%s%s", type, axis ? "," : "", name ? name : "?");
    }
    return json_pack("{so so}", "name", ig_json_text(ig_port_name(port)), "type",
                     ig_json_text(ig_format(arena, "%s]", type)));
}

static json_t *ports_json(ig_arena *arena, const ig_layer *layer,
                          const ig_port *(*port)(const ig_layer *, size_t)) {
    json_t *ports = json_array();
    for (size_t i = 0; port(layer, i); i++)
        json_array_append_new(ports, port_json(arena, port(layer, i)));
    return ports;
}

static json_t *layer_json(const void *source, size_t index) {
    const ig_job *job = source;
    const ig_layer *layer = ig_engine_layer(job->engine, index);
    json_t *origins = json_array();
    for (size_t i = 0; ig_layer_origin(layer, i); i++)
        json_array_append_new(origins, ig_json_text(ig_layer_origin(layer, i)));
    return json_pack("{so so ss ss ss sf sf sf so so so}", "name",
                     ig_json_text(ig_layer_name(layer)), "type", ig_json_text(ig_layer_type(layer)),
                     "tactic", ig_layer_tactic(layer), "device", ig_layer_device(layer),
                     "precision", ig_precision_name(ig_layer_precision(layer)), "ms",
                     job->timings->layers.items[index], "operations",
                     ig_context_layer_operations(job->context, index), "bytes",
                     ig_context_layer_bytes(job->context, index), "origins", origins, "inputs",
                     ports_json(job->arena, layer, ig_layer_input), "outputs",
                     ports_json(job->arena, layer, ig_layer_output));
}

static json_t *report_json(const ig_job *job, double operations, double bytes) {
    const ig_engine *engine = job->engine;
    const ig_settings *s = job->settings;
    const char *device = ig_is_on_gpu(engine) ? ig_engine_property(engine, "device_name")
                                              : ig_format(job->arena, "%s, %s threads",
                                                          ig_engine_property(engine, "target"),
                                                          ig_engine_property(engine, "threads"));
    ig_contents contents = {0};
    ig_inspect_errors(job->arena, engine, &contents);
    return json_pack("{so ss so so s{sf sf} so so}", "model",
                     ig_json_text(s->load_engine ? s->load_engine : s->onnx), "version",
                     ig_version(), "device", ig_json_text(device), "latency",
                     latency_json(&job->timings->runs), "peaks", "gflops", operations / 1e9, "gbps",
                     bytes / 1e9, "layers",
                     ig_json_array(job, ig_engine_layer_count(engine), layer_json),
                     "measured_error", ig_measured_error_json(&contents));
}

typedef IG_LIST(ig_bytes) parts;

static void add_text(ig_arena *arena, parts *page, const char *text, size_t size) {
    IG_PUSH(arena, *page, ((ig_bytes){text, size}));
}

/* With no `<` left in it, nothing in the data can end its element. */
static void add_data(ig_arena *arena, parts *page, const char *json) {
    static const char less_than[] = "\\u003c";
    char *escaped = ig_alloc(arena, strlen(json) + 1, sizeof less_than), *end = escaped;
    for (; *json; json++) {
        size_t length = *json == '<' ? strlen(less_than) : 1;
        memcpy(end, *json == '<' ? less_than : json, length);
        end += length;
    }
    add_text(arena, page, escaped, (size_t)(end - escaped));
}

static void free_text(void *text) {
    free(*(char **)text);
}

ig_status ig_export_report(const ig_job *job) {
    static const char ahead[] = "<script type=\"application/json\" id=\"data\">";
    static const char between[] = "</script>\n<script>\n", after[] = "</script>\n</html>\n";
    if (!job->settings->export_report) return IG_OK;
    double operations = 0, bytes = 0;
    if (!ig_is_on_gpu(job->engine))
        IG_TRY(ig_engine_measure_peaks(job->engine, &operations, &bytes));
    char **text = IG_NEW(job->arena, char *, 1);
    ig_arena_defer(job->arena, free_text, (void *)text);
    json_t *data = report_json(job, operations, bytes);
    *text = json_dumps(data, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    json_decref(data);
    if (!*text) return ig_no_memory();
    parts page = {0};
    add_text(job->arena, &page, ig_report_html, strlen(ig_report_html));
    add_text(job->arena, &page, ahead, strlen(ahead));
    add_data(job->arena, &page, *text);
    add_text(job->arena, &page, between, strlen(between));
    add_text(job->arena, &page, ig_report_js, strlen(ig_report_js));
    add_text(job->arena, &page, after, strlen(after));
    return ig_write_file(job->settings->export_report, page.items, page.count);
}
