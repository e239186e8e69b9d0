/* Calling ONNX Runtime, and the errors and memory of one call from it.
 *
 * Nearly every call into ONNX Runtime can fail. So a failure unwinds to the job's start, as an
 * arena's does in the library, and all that a job acquires is released when it ends. */
#ifndef IG_ORT_JOB_H
#define IG_ORT_JOB_H

#include <ingot/types.h>

#include "abi.h"

#define IG_ORT_PROVIDER "IngotExecutionProvider"

extern ig_ort_calls ig_ort;

/* Fills in ig_ort. On failure, only ig_ort.CreateStatus may be used. */
OrtStatus *ig_ort_connect(const OrtApiBase *api_base);

typedef struct ig_ort_job ig_ort_job;

/* Returns NULL, or the failure that ended `body`. */
OrtStatus *ig_ort_attempt(void (*body)(ig_ort_job *, void *), void *argument);

/* These end the job, the first two only if they are given a failure. */
void ig_ort_check(ig_ort_job *job, OrtStatus *status);
void ig_ort_require(ig_ort_job *job, ig_status status);
__attribute__((format(printf, 2, 3))) _Noreturn void ig_ort_refuse(ig_ort_job *job,
                                                                   const char *format, ...);
#define IG_ORT(job, name, ...) ig_ort_check(job, ig_ort.name(__VA_ARGS__))

/* Has `release(resource)` called when the job ends. */
void ig_ort_defer(ig_ort_job *job, void (*release)(void *), void *resource);
/* Zeroed memory that the caller frees. */
void *ig_ort_calloc(ig_ort_job *job, size_t count, size_t size);
/* Zeroed memory, and text, that last as long as the job. */
void *ig_ort_alloc(ig_ort_job *job, size_t count, size_t size);
#define IG_ORT_NEW(job, type, count) ((type *)ig_ort_alloc(job, count, sizeof(type)))
__attribute__((format(printf, 2, 3))) char *ig_ort_format(ig_ort_job *job, const char *format, ...);

/* An ig_log_fn whose user is an OrtLogger. */
void ig_ort_log(void *logger, ig_log_level level, const char *message);

#endif
