/* Times each layer, in runs of their own. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/statistics.h"

#include <string.h>

typedef struct profile {
    const ig_engine *engine;
    size_t layers, runs;
    ig_number_list *samples; /* for each layer, and then for their sum */
    ig_summary *summaries;   /* likewise */
} profile;

static void record_layers(const ig_job *job, void *records, const ig_lap *lap) {
    (void)lap;
    profile *p = records;
    double sum = 0;
    for (size_t i = 0; i < p->layers; i++) {
        double ms = ig_context_layer_ms(job->context, i);
        IG_PUSH(job->arena, p->samples[i], ms);
        sum += ms;
    }
    IG_PUSH(job->arena, p->samples[p->layers], sum);
    p->runs++;
}

static double percentage(const profile *p, size_t row) {
    double total = p->summaries[p->layers].total;
    return total > 0 ? 100 * p->summaries[row].total / total : 0;
}

static void print_row(const profile *p, size_t row, const char *label) {
    const ig_summary *s = &p->summaries[row];
    ig_info("%11.2f%13.4f%13.4f%10.1f   %s", s->total, s->mean, s->median, percentage(p, row),
            label);
}

static const char *label_of(const ig_job *job, const ig_layer *layer) {
    const char *name = ig_layer_name(layer), *tactic = ig_layer_tactic(layer);
    if (job->settings->verbose)
        return ig_format(job->arena, "%s (%s, %s)", name, ig_layer_type(layer), tactic);
    if (strcmp(tactic, "reference") != 0) return name;
    return ig_format(job->arena, "%s (reference kernel)", name);
}

static void print_profile(const ig_job *job, const profile *p) {
    ig_info("=== Profile (%zu iterations ) ===", p->runs);
    ig_info("%11s%13s%13s%10s   %s", "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)", "Layer");
    for (size_t i = 0; i < p->layers; i++)
        if (p->summaries[i].total > 0)
            print_row(p, i, label_of(job, ig_engine_layer(p->engine, i)));
    print_row(p, p->layers, "Total");
}

/* The count of runs, and then the layers. */
static json_t *record_json(const void *source, size_t index) {
    const profile *p = source;
    if (index == 0) return json_pack("{sI}", "count", (json_int_t)p->runs);
    size_t layer = index - 1;
    const ig_summary *s = &p->summaries[layer];
    return json_pack("{so sf sf sf sf}", "name",
                     ig_json_text(ig_layer_name(ig_engine_layer(p->engine, layer))), "timeMs",
                     s->total, "averageMs", s->mean, "medianMs", s->median, "percentage",
                     percentage(p, layer));
}

ig_status ig_report_profile(const ig_job *job) {
    const ig_settings *s = job->settings;
    if (!s->dump_profile && !s->export_profile) return IG_OK;
    profile p = {.engine = job->engine, .layers = ig_engine_layer_count(job->engine)};
    p.samples = IG_NEW(job->arena, ig_number_list, p.layers + 1);
    p.summaries = IG_NEW(job->arena, ig_summary, p.layers + 1);
    size_t warm_ups = 0;
    ig_context_set_profiling(job->context, true);
    ig_streams streams = {0};
    IG_PUSH(job->arena, streams, job->context);
    IG_TRY(ig_run_repeatedly(job, &streams, record_layers, &p, &warm_ups));
    for (size_t i = 0; i <= p.layers; i++)
        p.summaries[i] = ig_summarise(p.samples[i].items, p.runs);

    if (s->dump_profile) print_profile(job, &p);
    if (!s->export_profile) return IG_OK;
    return ig_write_json_array(s->export_profile, &p, p.layers + 1, record_json, IG_FLOAT32_DIGITS);
}
