/* Times the engine, and reports it in trtexec's terms. A run on the CPU copies nothing and ends
 * when its call returns, so its latency, enqueue time and compute time are one figure. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/statistics.h"

#include <math.h>
#include <time.h>

enum { DEFAULT_AVERAGE_RUNS = 10, MOST_TRACE_LINES = 100 };

typedef struct lap {
    double start_ms, end_ms;
} lap;

typedef IG_LIST(lap) lap_list;

static void wait_ms(double ms) {
    if (ms <= 0) return;
    struct timespec span = {(time_t)(ms / 1e3), (long)(fmod(ms, 1e3) * 1e6)};
    nanosleep(&span, NULL);
}

ig_status ig_run_repeatedly(const ig_job *job, ig_record_fn record, void *records,
                            size_t *warm_ups) {
    const ig_settings *s = job->settings;
    bool endless = s->duration_s < 0;
    double stop_ms = s->warm_up_ms + 1e3 * s->duration_s;
    IG_TRY(ig_context_prepare(job->context));
    wait_ms(s->sleep_ms);
    double origin = ig_seconds();
    for (int64_t timed = 0;; wait_ms(s->idle_ms)) {
        double start_ms = 1e3 * (ig_seconds() - origin);
        IG_TRY(ig_context_run(job->context));
        double end_ms = 1e3 * (ig_seconds() - origin);
        if (endless || start_ms < s->warm_up_ms) {
            ++*warm_ups;
            continue;
        }
        record(job, records, start_ms, end_ms);
        if (++timed >= s->iterations && end_ms >= stop_ms) return IG_OK;
    }
}

static void record_lap(const ig_job *job, void *laps, double start_ms, double end_ms) {
    IG_PUSH(job->arena, *(lap_list *)laps, ((lap){start_ms, end_ms}));
}

static void print_trace(const ig_settings *s, const double *times, size_t count) {
    size_t runs = (size_t)s->average_runs;
    if (!runs)
        runs = (size_t)ig_max(DEFAULT_AVERAGE_RUNS, ig_ceil_div((int64_t)count, MOST_TRACE_LINES));
    ig_info("=== Trace details ===");
    ig_info("Trace averages of %zu runs:", runs);
    for (size_t first = 0; first + runs <= count; first += runs) {
        double mean = 0;
        for (size_t i = first; i < first + runs; i++) mean += times[i] / (double)runs;
        ig_info("Average on %zu runs - GPU latency: %g ms - Host latency: %g ms (enqueue %g ms)",
                runs, mean, mean, mean);
    }
}

/* Sorts the times. */
static const char *describe(const ig_job *job, double *times, size_t count, double *total) {
    ig_summary summary = ig_summarise(times, count);
    *total = summary.total;
    const char *text =
        ig_format(job->arena, "min = %g ms, max = %g ms, mean = %g ms, median = %g ms", summary.min,
                  summary.max, summary.mean, summary.median);
    const ig_number_list *percents = &job->settings->percentiles;
    for (size_t i = 0; i < percents->count; i++)
        text = ig_format(job->arena, "%s, percentile(%g%%) = %g ms", text, percents->items[i],
                         ig_percentile(times, count, percents->items[i]));
    return text;
}

static void print_summary(const ig_job *job, double *times, size_t count, double wall_s) {
    double no_time = 0, total_ms;
    const char *copies = describe(job, &no_time, 1, &total_ms);
    const char *compute = describe(job, times, count, &total_ms);
    ig_info("=== Performance summary ===");
    ig_info("Throughput: %g qps", (double)count / wall_s);
    ig_info("Latency: %s", compute);
    ig_info("Enqueue Time: %s", compute);
    ig_info("H2D Latency: %s", copies);
    ig_info("GPU Compute Time: %s", compute);
    ig_info("D2H Latency: %s", copies);
    ig_info("Total Host Walltime: %g s", wall_s);
    ig_info("Total GPU Compute Time: %g s", total_ms / 1e3);
    ig_info("%s", "");
}

static json_t *lap_json(const void *laps, size_t index) {
    double start = ((const lap *)laps)[index].start_ms, end = ((const lap *)laps)[index].end_ms;
    return json_pack("{sf sf sf sf sf sf sf sf sf sf sf sf}", "startEnqMs", start, "endEnqMs", end,
                     "startH2dMs", start, "endH2dMs", start, "startComputeMs", start,
                     "endComputeMs", end, "startD2hMs", end, "endD2hMs", end, "h2dMs", 0.0,
                     "computeMs", end - start, "d2hMs", 0.0, "latencyMs", end - start);
}

ig_status ig_report_timing(const ig_job *job) {
    const ig_settings *s = job->settings;
    lap_list laps = {0};
    size_t warm_ups = 0;
    ig_info("Starting inference");
    IG_TRY(ig_run_repeatedly(job, record_lap, &laps, &warm_ups));

    double *times = IG_NEW(job->arena, double, laps.count);
    for (size_t i = 0; i < laps.count; i++)
        times[i] = laps.items[i].end_ms - laps.items[i].start_ms;
    double wall_s = (laps.items[laps.count - 1].end_ms - laps.items[0].start_ms) / 1e3;
    ig_info("Warmup completed %zu queries over %g ms", warm_ups, s->warm_up_ms);
    ig_info("Timing trace has %zu queries over %g s", laps.count, wall_s);
    print_trace(s, times, laps.count);
    print_summary(job, times, laps.count, wall_s);
    if (!s->export_times) return IG_OK;
    return ig_write_json_array(s->export_times, laps.items, laps.count, lap_json,
                               IG_FLOAT32_DIGITS);
}
