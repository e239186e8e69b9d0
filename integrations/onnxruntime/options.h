/* The provider's options, which arrive among a session's configuration entries. */
#ifndef IG_ORT_OPTIONS_H
#define IG_ORT_OPTIONS_H

#include <ingot/ingot.h>

#include "reading.h"

/* Refuses an unknown name or a bad value, and warns of TensorRT's options that have no effect. */
void ig_ort_check_options(ig_ort_job *job, const OrtKeyValuePairs *entries,
                          const OrtLogger *logger);
/* Whether the session is to write a model with its engines in it. */
bool ig_ort_saves_engines(const OrtKeyValuePairs *entries);

/* For an engine with these inputs. Options last as long as the job. */
ig_options *ig_ort_options(ig_ort_job *job, const OrtKeyValuePairs *entries,
                           const OrtLogger *logger, ig_ort_values inputs);
/* For the quickest build that still checks every node. */
ig_options *ig_ort_trial_options(ig_ort_job *job);

#endif
