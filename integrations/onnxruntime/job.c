/* Calling ONNX Runtime, and the errors and memory of one call from it. */
#include "job.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_MESSAGE = 1024 };

ig_ort_calls ig_ort;

#define TAKE(position, result, name, ...) ig_ort.name = (result(*)(__VA_ARGS__))table[position];

OrtStatus *ig_ort_connect(const OrtApiBase *api_base) {
    const ig_ort_api_base *base = (const ig_ort_api_base *)api_base;
    const ig_ort_slot *table = (const ig_ort_slot *)base->GetApi(IG_ORT_VERSION);
    if (!table) {
        char message[MAX_MESSAGE];
        snprintf(message, sizeof message, "ONNX Runtime is %s, and ingot needs 1.%d or later",
                 base->GetVersionString(), IG_ORT_VERSION);
        table = (const ig_ort_slot *)base->GetApi(1);
        TAKE(0, OrtStatus *, CreateStatus, ig_ort_enum, const char *)
        return ig_ort.CreateStatus(IG_ORT_FAIL, message);
    }
    IG_ORT_CORE_CALLS(TAKE)
    table = (const ig_ort_slot *)ig_ort.GetEpApi();
    IG_ORT_PROVIDER_CALLS(TAKE)
    table = (const ig_ort_slot *)ig_ort.GetModelEditorApi();
    IG_ORT_EDITOR_CALLS(TAKE)
    return NULL;
}

void ig_ort_log(void *logger, ig_log_level level, const char *message) {
    static const ig_ort_enum levels[] = {[IG_LOG_VERBOSE] = IG_ORT_LOG_VERBOSE,
                                         [IG_LOG_INFO] = IG_ORT_LOG_INFO,
                                         [IG_LOG_WARNING] = IG_ORT_LOG_WARNING};
    ig_ort.ReleaseStatus(
        ig_ort.Logger_LogMessage(logger, levels[level], message, "ingot", 0, IG_ORT_PROVIDER));
}

/* ---- Jobs ---- */

typedef struct cleanup {
    void (*release)(void *);
    void *resource;
    struct cleanup *next;
} cleanup;

struct ig_ort_job {
    jmp_buf start;
    OrtStatus *failure;
    cleanup *cleanups;
};

/* Apart from its caller, whose variables a jump would leave undefined. */
static void run(ig_ort_job *job, void (*body)(ig_ort_job *, void *), void *argument) {
    if (!setjmp(job->start)) body(job, argument);
}

OrtStatus *ig_ort_attempt(void (*body)(ig_ort_job *, void *), void *argument) {
    ig_ort_job job = {.failure = NULL};
    run(&job, body, argument);
    while (job.cleanups) {
        cleanup *last = job.cleanups;
        job.cleanups = last->next;
        last->release(last->resource);
        free(last);
    }
    return job.failure;
}

static _Noreturn void end(ig_ort_job *job, OrtStatus *failure) {
    job->failure = failure;
    longjmp(job->start, 1);
}

void ig_ort_check(ig_ort_job *job, OrtStatus *status) {
    if (status) end(job, status);
}

/* Never the code for a provider's failure, on which Python quietly moves to the CPU provider. */
void ig_ort_require(ig_ort_job *job, ig_status status) {
    if (!status) return;
    bool is_argument = ig_status_code(status) == IG_BAD_ARGUMENT;
    OrtStatus *failure = ig_ort.CreateStatus(is_argument ? IG_ORT_INVALID_ARGUMENT : IG_ORT_FAIL,
                                             ig_status_message(status));
    ig_status_free(status);
    end(job, failure);
}

void ig_ort_refuse(ig_ort_job *job, const char *format, ...) {
    char message[MAX_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    end(job, ig_ort.CreateStatus(IG_ORT_INVALID_ARGUMENT, message));
}

/* ---- Memory ---- */

static _Noreturn void run_out_of_memory(ig_ort_job *job) {
    end(job, ig_ort.CreateStatus(IG_ORT_FAIL, "out of memory"));
}

void ig_ort_defer(ig_ort_job *job, void (*release)(void *), void *resource) {
    cleanup *added = malloc(sizeof *added);
    if (!added) {
        release(resource);
        run_out_of_memory(job);
    }
    *added = (cleanup){release, resource, job->cleanups};
    job->cleanups = added;
}

void *ig_ort_calloc(ig_ort_job *job, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) run_out_of_memory(job);
    return memory;
}

void *ig_ort_alloc(ig_ort_job *job, size_t count, size_t size) {
    void *memory = ig_ort_calloc(job, count, size);
    ig_ort_defer(job, free, memory);
    return memory;
}

char *ig_ort_format(ig_ort_job *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = IG_ORT_NEW(job, char, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}
