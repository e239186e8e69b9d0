/* Times the engine, and reports it in trtexec's terms. A run on the CPU copies nothing and ends
 * when its call returns, so its latency, enqueue time and compute time are one figure. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/statistics.h"

#include <math.h>
#include <time.h>

enum { DEFAULT_AVERAGE_RUNS = 10, MOST_TRACE_LINES = 100 };

typedef IG_LIST(ig_lap) lap_list;

static void wait_ms(double ms) {
    if (ms <= 0) return;
    struct timespec span = {(time_t)(ms / 1e3), (long)(fmod(ms, 1e3) * 1e6)};
    nanosleep(&span, NULL);
}

static double ms_since(double origin) {
    return 1e3 * (ig_seconds() - origin);
}

static ig_status start_lap(ig_context *context, double origin, ig_lap *lap) {
    *lap = (ig_lap){.start_ms = ms_since(origin)};
    IG_TRY(ig_context_enqueue(context));
    lap->end_ms = ms_since(origin);
    double *ms = lap->ms;
    ms[IG_LATENCY_MS] = ms[IG_COMPUTE_MS] = ms[IG_ENQUEUE_MS] = lap->end_ms - lap->start_ms;
    return IG_OK;
}

static ig_status end_gpu_lap(ig_context *context, double origin, ig_lap *lap) {
    IG_TRY(ig_context_wait(context));
    lap->end_ms = ms_since(origin);
    double *ms = lap->ms;
    ms[IG_H2D_MS] = ig_context_phase_ms(context, IG_PHASE_UPLOAD);
    ms[IG_COMPUTE_MS] = ig_context_phase_ms(context, IG_PHASE_COMPUTE);
    ms[IG_D2H_MS] = ig_context_phase_ms(context, IG_PHASE_DOWNLOAD);
    ms[IG_LATENCY_MS] = ms[IG_H2D_MS] + ms[IG_COMPUTE_MS] + ms[IG_D2H_MS];
    return IG_OK;
}

/* The streams take turns: each is waited for, and at once given its next run. */
ig_status ig_run_repeatedly(const ig_job *job, const ig_streams *streams, ig_record_fn record,
                            void *records, size_t *warm_ups) {
    const ig_settings *s = job->settings;
    bool endless = s->duration_s < 0, on_gpu = ig_is_on_gpu(job->engine);
    double stop_ms = s->warm_up_ms + 1e3 * s->duration_s;
    ig_lap *laps = IG_NEW(job->arena, ig_lap, streams->count);
    for (size_t i = 0; i < streams->count; i++) IG_TRY(ig_context_prepare(streams->items[i]));
    wait_ms(s->sleep_ms);
    double origin = ig_seconds();
    for (size_t i = 0; i < streams->count; i++)
        IG_TRY(start_lap(streams->items[i], origin, &laps[i]));
    int64_t timed = 0;
    for (size_t turn = 0;; turn = (turn + 1) % streams->count) {
        ig_lap *lap = &laps[turn];
        if (on_gpu) IG_TRY(end_gpu_lap(streams->items[turn], origin, lap));
        if (endless || lap->start_ms < s->warm_up_ms) {
            ++*warm_ups;
        } else {
            record(job, records, lap);
            if (++timed >= s->iterations && lap->end_ms >= stop_ms) break;
        }
        wait_ms(s->idle_ms);
        IG_TRY(start_lap(streams->items[turn], origin, lap));
    }
    for (size_t i = 0; i < streams->count; i++) IG_TRY(ig_context_wait(streams->items[i]));
    return IG_OK;
}

static void record_lap(const ig_job *job, void *laps, const ig_lap *lap) {
    IG_PUSH(job->arena, *(lap_list *)laps, *lap);
}

static double mean_of(const ig_lap *laps, size_t count, ig_figure figure) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += laps[i].ms[figure];
    return sum / (double)count;
}

static void print_trace(const ig_settings *s, const lap_list *laps) {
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

static void print_summary(const ig_job *job, const lap_list *laps, double wall_s) {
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

/* A GPU tells how long each phase took, but not when: they are laid end to end. */
static json_t *lap_json(const void *laps, size_t index) {
    const ig_lap *lap = (const ig_lap *)laps + index;
    const double *ms = lap->ms;
    double start = lap->start_ms, uploaded = start + ms[IG_H2D_MS];
    double computed = uploaded + ms[IG_COMPUTE_MS];
    return json_pack("{sf sf sf sf sf sf sf sf sf sf sf sf}", "startEnqMs", start, "endEnqMs",
                     start + ms[IG_ENQUEUE_MS], "startH2dMs", start, "endH2dMs", uploaded,
                     "startComputeMs", uploaded, "endComputeMs", computed, "startD2hMs", computed,
                     "endD2hMs", computed + ms[IG_D2H_MS], "h2dMs", ms[IG_H2D_MS], "computeMs",
                     ms[IG_COMPUTE_MS], "d2hMs", ms[IG_D2H_MS], "latencyMs", ms[IG_LATENCY_MS]);
}

ig_status ig_report_timing(const ig_job *job) {
    const ig_settings *s = job->settings;
    ig_streams streams = {0};
    lap_list laps = {0};
    size_t warm_ups = 0;
    IG_TRY(ig_open_streams(job, &streams));
    ig_info("Starting inference");
    IG_TRY(ig_run_repeatedly(job, &streams, record_lap, &laps, &warm_ups));
    /* The outputs that are reported are those of the job's own context. */
    if (streams.items[0] != job->context) IG_TRY(ig_context_run(job->context));

    double wall_s = (laps.items[laps.count - 1].end_ms - laps.items[0].start_ms) / 1e3;
    ig_info("Warmup completed %zu queries over %g ms", warm_ups, s->warm_up_ms);
    ig_info("Timing trace has %zu queries over %g s", laps.count, wall_s);
    print_trace(s, &laps);
    print_summary(job, &laps, wall_s);
    for (size_t i = 0; s->export_report && i < laps.count; i++)
        IG_PUSH(job->arena, job->timings->runs, laps.items[i].ms[IG_LATENCY_MS]);
    if (!s->export_times) return IG_OK;
    return ig_write_json_array(s->export_times, laps.items, laps.count, lap_json,
                               IG_FLOAT32_DIGITS);
}
