/* Keeps streams running for as long as the settings say, and notes each run's times. */
#include "command.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A GPU's context overlaps one run's copies with the kernels of another. */
enum { MOST_IN_FLIGHT = 2 };

typedef struct stream {
    ig_context *context;
    ig_lap in_flight[MOST_IN_FLIGHT]; /* the earliest first */
    int flying;
    int64_t timed; /* the runs that it has started since the warm-up */
    ig_lap latest; /* to have ended */
} stream;

/* What all threads share. */
typedef struct race {
    const ig_job *job;
    ig_lap_observer observer;
    bool on_gpu;
    int depth; /* the runs that a stream has in flight */
    double origin;
    atomic_bool has_failed;
} race;

/* One thread, and its streams. */
typedef struct driver {
    race *race;
    stream *streams;
    size_t count;
    ig_arena arena;
    ig_trace trace;
    ig_status status;
    pthread_t thread;
} driver;

static void wait_ms(double ms) {
    if (ms > 0) ig_sleep(ms / 1e3);
}

static double now_ms(const race *r) {
    return 1e3 * (ig_seconds() - r->origin);
}

static bool is_timed(const ig_settings *s, const ig_lap *lap) {
    return s->duration_s >= 0 && lap->start_ms[IG_ENQUEUE_MS] >= s->warm_up_ms;
}

static bool wants_more(race *r, const stream *own) {
    const ig_settings *s = r->job->settings;
    return !r->has_failed && (own->timed < ig_max(s->iterations, 1) ||
                              own->latest.end_ms < s->warm_up_ms + 1e3 * s->duration_s);
}

/* A run on the CPU copies nothing, and has ended when its call returns. */
static ig_status start_lap(const race *r, stream *own) {
    ig_lap *lap = &own->in_flight[own->flying++];
    double start = now_ms(r);
    IG_TRY(ig_context_enqueue(own->context));
    *lap = (ig_lap){.end_ms = now_ms(r)};
    lap->start_ms[IG_LATENCY_MS] = lap->start_ms[IG_ENQUEUE_MS] = start;
    lap->ms[IG_COMPUTE_MS] = lap->ms[IG_ENQUEUE_MS] = lap->end_ms - start;
    own->timed += is_timed(r->job->settings, lap);
    return IG_OK;
}

/* A GPU tells how long each phase took, but not when: each is put as early as it can have been. */
static void place_phases(ig_lap *lap, const ig_lap *before) {
    double ready = lap->start_ms[IG_ENQUEUE_MS];
    for (int phase = IG_H2D_MS; phase <= IG_D2H_MS; phase++) {
        lap->start_ms[phase] = fmax(ready, before->start_ms[phase] + before->ms[phase]);
        ready = lap->start_ms[phase] + lap->ms[phase];
        lap->ms[IG_LATENCY_MS] += lap->ms[phase];
    }
}

static ig_status end_lap(driver *d, stream *own) {
    const race *r = d->race;
    ig_lap lap = own->in_flight[0];
    own->in_flight[0] = own->in_flight[1];
    own->flying--;
    if (r->on_gpu) {
        IG_TRY(ig_context_wait_earliest(own->context));
        lap.end_ms = now_ms(r);
        lap.ms[IG_H2D_MS] = ig_context_phase_ms(own->context, IG_PHASE_UPLOAD);
        lap.ms[IG_COMPUTE_MS] = ig_context_phase_ms(own->context, IG_PHASE_COMPUTE);
        lap.ms[IG_D2H_MS] = ig_context_phase_ms(own->context, IG_PHASE_DOWNLOAD);
    }
    place_phases(&lap, &own->latest);
    own->latest = lap;
    if (!is_timed(r->job->settings, &lap))
        d->trace.warm_ups++;
    else if (r->observer.observe)
        r->observer.observe(r->job, r->observer.records);
    else
        IG_PUSH(&d->arena, d->trace.laps, lap);
    return IG_OK;
}

/* Gives each stream a run, and then waits for those that can take no other. */
static ig_status run_round(driver *d, bool *is_busy) {
    stream *end = d->streams + d->count;
    for (stream *own = d->streams; own < end; own++)
        if (wants_more(d->race, own)) IG_TRY(start_lap(d->race, own));
    *is_busy = false;
    for (stream *own = d->streams; own < end; own++) {
        if (own->flying == d->race->depth || (own->flying && !wants_more(d->race, own)))
            IG_TRY(end_lap(d, own));
        *is_busy |= own->flying || wants_more(d->race, own);
    }
    return IG_OK;
}

static ig_status run_rounds(void *argument) {
    driver *d = argument;
    for (bool is_busy;; wait_ms(d->race->job->settings->idle_ms)) {
        IG_TRY(run_round(d, &is_busy));
        if (!is_busy) return IG_OK;
    }
}

static void *drive(void *argument) {
    driver *d = argument;
    d->status = ig_protect(run_rounds, d);
    if (d->status) d->race->has_failed = true;
    return NULL;
}

/* The first runs on this thread. Returns the first failure. */
static ig_status drive_all(driver *drivers, size_t count) {
    size_t started = 1;
    int error = 0;
    while (started < count && !error) {
        error = pthread_create(&drivers[started].thread, NULL, drive, &drivers[started]);
        started += !error;
    }
    if (error) drivers->race->has_failed = true;
    drive(drivers);
    for (size_t i = 1; i < started; i++) pthread_join(drivers[i].thread, NULL);
    ig_status status =
        error ? ig_fail(IG_NO_MEMORY, "cannot start a thread: %s", strerror(error)) : IG_OK;
    for (size_t i = 0; i < started; i++) {
        if (status)
            ig_status_free(drivers[i].status);
        else
            status = drivers[i].status;
    }
    return status;
}

static int by_start(const void *a, const void *b) {
    double first = ((const ig_lap *)a)->start_ms[IG_ENQUEUE_MS];
    double second = ((const ig_lap *)b)->start_ms[IG_ENQUEUE_MS];
    return (first > second) - (first < second);
}

static void merge_traces(ig_arena *arena, driver *drivers, size_t count, ig_trace *trace) {
    for (driver *d = drivers; d < drivers + count; d++) {
        trace->warm_ups += d->trace.warm_ups;
        for (size_t i = 0; i < d->trace.laps.count; i++)
            IG_PUSH(arena, trace->laps, d->trace.laps.items[i]);
        ig_arena_free(&d->arena);
    }
    if (trace->laps.count) qsort(trace->laps.items, trace->laps.count, sizeof(ig_lap), by_start);
}

ig_status ig_run_laps(const ig_job *job, const ig_streams *contexts, ig_lap_observer observer,
                      ig_trace *trace) {
    const ig_settings *s = job->settings;
    race r = {job, observer, .on_gpu = ig_is_on_gpu(job->engine), .depth = 1};
    if (r.on_gpu && !s->expose_dma && s->idle_ms <= 0 && !observer.observe)
        r.depth = MOST_IN_FLIGHT;
    stream *streams = IG_NEW(job->arena, stream, contexts->count);
    for (size_t i = 0; i < contexts->count; i++) {
        streams[i].context = contexts->items[i];
        IG_TRY(ig_context_prepare(streams[i].context));
    }
    size_t count = s->thread_per_stream || !r.on_gpu ? contexts->count : 1;
    driver *drivers = IG_NEW(job->arena, driver, count);
    for (size_t i = 0; i < count; i++) {
        drivers[i] = (driver){&r, streams + i, .count = contexts->count / count};
        ig_arena_adopt(job->arena, &drivers[i].arena);
    }
    wait_ms(s->sleep_ms);
    r.origin = ig_seconds();
    IG_TRY(drive_all(drivers, count));
    merge_traces(job->arena, drivers, count, trace);
    return IG_OK;
}
