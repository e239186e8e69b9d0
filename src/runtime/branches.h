/* Running small independent branches side by side, a thread to each, rather than sharing each of
 * their layers among the threads. Either way gives the same bits, so runs time both and keep to the
 * faster. */
#ifndef IG_RUNTIME_BRANCHES_H
#define IG_RUNTIME_BRANCHES_H

#include "runtime/frame.h"

enum { IG_MOST_BRANCHES = 16 };

typedef struct ig_branch {
    int first, last; /* steps, which ig_job.next_in_branch links */
    double seconds;  /* a rough estimate, on one thread */
} ig_branch;

/* Consecutive steps that fall into branches, none of which reads what another writes. */
typedef struct ig_fork {
    int first, end;
    ig_branch branches[IG_MOST_BRANCHES]; /* the longest first */
    int branch_count;
    size_t scratch_bytes; /* for each thread */
    uint32_t runs;
    double seconds_in_turn, seconds_abreast; /* the best of the latest tries */
} ig_fork;

/* Sets the `fork` of each job that is in one. The frame's kernels have been prepared. */
void ig_find_forks(ig_frame *frame);
/* Keeps a root's memory from the branches that may run beside its own. */
void ig_widen_lifetime(const ig_frame *frame, ig_slot *root);
ig_status ig_run_fork(ig_frame *frame, ig_fork *fork);

#endif
