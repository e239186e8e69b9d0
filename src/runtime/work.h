/* Counting what steps do, for profiles. */
#ifndef IG_RUNTIME_WORK_H
#define IG_RUNTIME_WORK_H

#include "runtime/frame.h"

/* Of the job's own kernel, at its present shapes. */
double ig_job_operations(const ig_job *job);
double ig_job_bytes(const ig_job *job);

/* Runs a job of a profiled run, and adds to the runner's tally. */
ig_status ig_run_tallied(ig_job *job);

#endif
