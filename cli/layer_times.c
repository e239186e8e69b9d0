/* Times each layer, in runs of their own. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/statistics.h"

#include <ingot/profiling.h>
#include <string.h>

typedef struct profile {
    const ig_engine *engine;
    size_t layers, runs;
    ig_number_list *samples; /* for each layer, and then for their sum */
    ig_summary *summaries;   /* likewise */
    double reference_ms;
} profile;

static void record_layers(const ig_job *job, void *records) {
    profile *p = records;
    double sum = 0;
    for (size_t i = 0; i < p->layers; i++) {
        double ms = ig_context_layer_ms(job->context, i);
        IG_PUSH(job->arena, p->samples[i], ms);
        sum += ms;
        p->reference_ms += ig_context_layer_reference_ms(job->context, i);
    }
    IG_PUSH(job->arena, p->samples[p->layers], sum);
    p->runs++;
}

static double share_of(double part, double whole) {
    return whole > 0 ? 100 * part / whole : 0;
}

static double percentage(const profile *p, size_t row) {
    return share_of(p->summaries[row].total, p->summaries[p->layers].total);
}

/* ---- The tables ---- */

/* Scripts read this one, so it is exactly trtexec's. */
static void print_times(const profile *p) {
    ig_info("=== Profile (%zu iterations ) ===", p->runs);
    ig_info("%11s%13s%13s%10s   Layer", "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)");
    for (size_t i = 0; i <= p->layers; i++) {
        const ig_summary *s = &p->summaries[i];
        if (i < p->layers && s->total <= 0) continue;
        ig_info("%11.2f%13.4f%13.4f%10.1f   %s", s->total, s->mean, s->median, percentage(p, i),
                i < p->layers ? ig_layer_name(ig_engine_layer(p->engine, i)) : "Total");
    }
}

/* Amounts for one run, or for one second. */
typedef struct work {
    double operations, bytes;
} work;

/* Two columns: billions a second, and their share of the peak. */
static const char *rate_text(ig_arena *arena, double amount, double ms, double peak) {
    if (amount <= 0 || ms <= 0) return ig_format(arena, "%10s%9s", "-", "-");
    double rate = amount / ms * 1e3;
    if (peak <= 0) return ig_format(arena, "%10.1f%9s", rate * 1e-9, "-");
    return ig_format(arena, "%10.1f%9.0f", rate * 1e-9, share_of(rate, peak));
}

typedef struct table {
    const ig_job *job;
    const profile *profile;
    work peaks; /* zeros if they are not known */
    int tactic_width;
} table;

static void print_row(const table *t, size_t row, work done, const char *tactic, const char *name) {
    const ig_summary *s = &t->profile->summaries[row];
    ig_arena *arena = t->job->arena;
    ig_info("%13.4f%s%s   %-*s   %s", s->median,
            rate_text(arena, done.operations, s->median, t->peaks.operations),
            rate_text(arena, done.bytes, s->median, t->peaks.bytes), t->tactic_width, tactic, name);
}

static void print_rows(const table *t) {
    const ig_job *job = t->job;
    work all = {0};
    for (size_t i = 0; i < t->profile->layers; i++) {
        if (t->profile->summaries[i].total <= 0) continue;
        const ig_layer *layer = ig_engine_layer(job->engine, i);
        work done = {ig_context_layer_operations(job->context, i),
                     ig_context_layer_bytes(job->context, i)};
        const char *name = ig_layer_name(layer);
        if (job->settings->verbose)
            name = ig_format(job->arena, "%s (%s)", name, ig_layer_type(layer));
        print_row(t, i, done, ig_layer_tactic(layer), name);
        all.operations += done.operations;
        all.bytes += done.bytes;
    }
    print_row(t, t->profile->layers, all, "", "Total");
}

static ig_status print_profile(const ig_job *job, const profile *p) {
    table t = {.job = job, .profile = p, .tactic_width = (int)strlen("Tactic")};
    if (!ig_is_on_gpu(job->engine))
        IG_TRY(ig_engine_measure_peaks(job->engine, &t.peaks.operations, &t.peaks.bytes));
    for (size_t i = 0; i < p->layers; i++) {
        const char *tactic = ig_layer_tactic(ig_engine_layer(job->engine, i));
        t.tactic_width = (int)ig_max(t.tactic_width, (int64_t)strlen(tactic));
    }
    print_times(p);
    ig_info("=== Layer rates ===");
    ig_info("%13s%10s%9s%10s%9s   %-*s   %s", "Median(ms)", "GFLOP/s", "Peak(%)", "GB/s", "Peak(%)",
            t.tactic_width, "Tactic", "Layer");
    print_rows(&t);
    ig_info("Time in reference kernels: %.1f%%",
            share_of(p->reference_ms, p->summaries[p->layers].total));
    if (t.peaks.operations > 0)
        ig_info("Measured peaks: %.1f GFLOP/s in float32, %.1f GB/s from memory",
                t.peaks.operations * 1e-9, t.peaks.bytes * 1e-9);
    return IG_OK;
}

/* ---- The file ---- */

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
    if (!s->dump_profile && !s->export_profile && !s->export_report) return IG_OK;
    profile p = {.engine = job->engine, .layers = ig_engine_layer_count(job->engine)};
    p.samples = IG_NEW(job->arena, ig_number_list, p.layers + 1);
    p.summaries = IG_NEW(job->arena, ig_summary, p.layers + 1);
    ig_context_set_profiling(job->context, true);
    ig_streams streams = {0};
    IG_PUSH(job->arena, streams, job->context);
    IG_TRY(ig_run_laps(job, &streams, (ig_lap_observer){record_layers, &p}, &(ig_trace){0}));
    for (size_t i = 0; i <= p.layers; i++)
        p.summaries[i] = ig_summarise(p.samples[i].items, p.runs);
    for (size_t i = 0; i < p.layers; i++)
        IG_PUSH(job->arena, job->timings->layers, p.summaries[i].median);

    if (s->dump_profile) IG_TRY(print_profile(job, &p));
    if (!s->export_profile) return IG_OK;
    return ig_write_json_array(s->export_profile, &p, p.layers + 1, record_json, IG_FLOAT32_DIGITS);
}
