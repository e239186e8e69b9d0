/* Times the engine, and reports it in trtexec's terms. A run on the CPU copies nothing and ends
 * when its call returns, so its latency, enqueue time and compute time are one figure. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/statistics.h"

#include <math.h>

enum { DEFAULT_AVERAGE_RUNS = 10, MOST_TRACE_LINES = 100 };

static double mean_of(const ig_lap *laps, size_t count, ig_figure figure) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += laps[i].ms[figure];
    return sum / (double)count;
}

static void print_trace(const ig_settings *s, const ig_laps *laps) {
    size_t runs = (size_t)s->average_runs;
    if (!runs)
        runs = (size_t)ig_max(DEFAULT_AVERAGE_RUNS,
                              ig_ceil_div((int64_t)laps->count, MOST_TRACE_LINES));
    ig_info("=== Trace details ===");
    ig_info("Trace averages of %zu runs:", runs);
    for (size_t first = 0; first + runs <= laps->count; first += runs) {
        const ig_lap *some = laps->items + first;
        ig_info("Average on %zu runs - GPU latency: %g ms - Host latency: %g ms (enqueue %g ms)",
                runs, mean_of(some, runs, IG_COMPUTE_MS), mean_of(some, runs, IG_LATENCY_MS),
                mean_of(some, runs, IG_ENQUEUE_MS));
    }
}

/* Sorts the times. */
static const char *describe(const ig_job *job, double *times, size_t count) {
    ig_summary summary = ig_summarise(times, count);
    const char *text =
        ig_format(job->arena, "min = %g ms, max = %g ms, mean = %g ms, median = %g ms", summary.min,
                  summary.max, summary.mean, summary.median);
    const ig_number_list *percents = &job->settings->percentiles;
    for (size_t i = 0; i < percents->count; i++)
        text = ig_format(job->arena, "%s, percentile(%g%%) = %g ms", text, percents->items[i],
                         ig_percentile(times, count, percents->items[i]));
    return text;
}

static void print_summary(const ig_job *job, const ig_laps *laps, double wall_s) {
    static const char *const labels[IG_FIGURES] = {"Latency", "Enqueue Time", "H2D Latency",
                                                   "GPU Compute Time", "D2H Latency"};
    double count = (double)laps->count, *times = IG_NEW(job->arena, double, laps->count);
    ig_info("=== Performance summary ===");
    ig_info("Throughput: %g qps", count / wall_s);
    for (int figure = 0; figure < IG_FIGURES; figure++) {
        for (size_t i = 0; i < laps->count; i++) times[i] = laps->items[i].ms[figure];
        ig_info("%s: %s", labels[figure], describe(job, times, laps->count));
    }
    ig_info("Total Host Walltime: %g s", wall_s);
    ig_info("Total GPU Compute Time: %g s",
            count * mean_of(laps->items, laps->count, IG_COMPUTE_MS) / 1e3);
    ig_info("%s", "");
}

static double end_of(const ig_lap *lap, ig_figure figure) {
    return lap->start_ms[figure] + lap->ms[figure];
}

static json_t *lap_json(const void *laps, size_t index) {
    const ig_lap *lap = (const ig_lap *)laps + index;
    const double *start = lap->start_ms, *ms = lap->ms;
    return json_pack("{sf sf sf sf sf sf sf sf sf sf sf sf}", "startEnqMs", start[IG_ENQUEUE_MS],
                     "endEnqMs", end_of(lap, IG_ENQUEUE_MS), "startH2dMs", start[IG_H2D_MS],
                     "endH2dMs", end_of(lap, IG_H2D_MS), "startComputeMs", start[IG_COMPUTE_MS],
                     "endComputeMs", end_of(lap, IG_COMPUTE_MS), "startD2hMs", start[IG_D2H_MS],
                     "endD2hMs", end_of(lap, IG_D2H_MS), "h2dMs", ms[IG_H2D_MS], "computeMs",
                     ms[IG_COMPUTE_MS], "d2hMs", ms[IG_D2H_MS], "latencyMs", ms[IG_LATENCY_MS]);
}

static double wall_seconds(const ig_laps *laps) {
    double end_ms = 0;
    for (size_t i = 0; i < laps->count; i++) end_ms = fmax(end_ms, laps->items[i].end_ms);
    return (end_ms - laps->items[0].start_ms[IG_ENQUEUE_MS]) / 1e3;
}

ig_status ig_report_timing(const ig_job *job) {
    const ig_settings *s = job->settings;
    ig_streams streams = {0};
    ig_trace trace = {0};
    IG_TRY(ig_open_streams(job, &streams));
    ig_info("Starting inference");
    IG_TRY(ig_run_laps(job, &streams, (ig_lap_observer){0}, &trace));
    /* The outputs that are reported are those of the job's own context. */
    if (streams.items[0] != job->context) IG_TRY(ig_context_run(job->context));

    ig_laps laps = trace.laps;
    double wall_s = wall_seconds(&laps);
    ig_info("Warmup completed %zu queries over %g ms", trace.warm_ups, s->warm_up_ms);
    ig_info("Timing trace has %zu queries over %g s", laps.count, wall_s);
    print_trace(s, &laps);
    print_summary(job, &laps, wall_s);
    for (size_t i = 0; s->export_report && i < laps.count; i++)
        IG_PUSH(job->arena, job->timings->runs, laps.items[i].ms[IG_LATENCY_MS]);
    if (!s->export_times) return IG_OK;
    return ig_write_json_array(s->export_times, laps.items, laps.count, lap_json,
                               IG_FLOAT32_DIGITS);
}
