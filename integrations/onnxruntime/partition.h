/* Choosing the nodes that ingot runs, and grouping them into engines. */
#ifndef IG_ORT_PARTITION_H
#define IG_ORT_PARTITION_H

#include "job.h"

/* Adds the groups to `support`, and logs why each other node is left out. */
void ig_ort_claim(ig_ort_job *job, const OrtGraph *graph, const OrtLogger *logger,
                  OrtEpGraphSupportInfo *support);

#endif
