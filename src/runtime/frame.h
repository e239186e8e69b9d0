/* A frame: one context's state for one plan. Each subgraph has a frame of its own.
 *
 * Preparing for new input shapes sorts the steps by when their work can be done:
 *   early    all inputs are constants or follow from shapes: it runs at once, and not again;
 *   planned  the shapes are known: outputs get a place in the frame's memory, or are views;
 *   late     a shape depends on data: outputs come from the pool while running.
 * Everything here may unwind when memory runs out, and leaves the frame fit for another try. */
#ifndef IG_RUNTIME_FRAME_H
#define IG_RUNTIME_FRAME_H

#include <stdatomic.h>

#include "backend/scratch.h"
#include "runtime/plan.h"
#include "runtime/pool.h"

typedef struct ig_frame ig_frame;
typedef struct ig_device ig_device; /* runtime/device.h */
typedef struct ig_device_frame ig_device_frame;

/* What a profiled run learns of one layer. */
typedef struct ig_tally {
    double seconds, reference_seconds;
    double body_operations, body_bytes;
} ig_tally;

/* What the frames of one context share. */
typedef struct ig_runner {
    ig_device *device; /* NULL on the CPU */
    int threads;
    ig_budget budget;
    ig_arena arena;           /* the frames themselves */
    ig_arena lasting;         /* the strings and sequence items of the current run */
    ig_scratch scratch;       /* for tactics, which never nest */
    ig_arena *thread_scratch; /* for reference kernels, one for each thread */
    const ig_node *current;   /* to name, should memory run out */
    ig_tally *tally;          /* of the layer that is running, in a profiled run */
    atomic_bool cancelled;
    int64_t bodies_run, most_bodies; /* in one run; 0 is no limit */
} ig_runner;

typedef enum ig_timing { IG_EARLY, IG_PLANNED, IG_LATE } ig_timing;

/* Of memory that only one branch of a fork uses: see runtime/branches.h. */
typedef struct ig_branch_lifetime {
    int branch; /* counted from 1; 0 for any other memory */
    int born, dies;
} ig_branch_lifetime;

/* One value. */
typedef struct ig_slot {
    ig_tensor tensor;
    ig_timing timing; /* a constant is early, and an input planned */
    bool is_input;
    bool must_be_dense;     /* a reader or its producer cannot cope with a row stride */
    struct ig_slot *parent; /* the value whose memory it is a view of, or NULL */
    size_t offset;          /* bytes into the parent, or into the frame's memory if it has none */
    void *home;             /* the address of that offset in the frame's memory */
    int born, dies;         /* the steps between which that memory is in use */
    ig_branch_lifetime in_branch; /* within those steps, as its own branch sees it */
    ig_block *block;              /* a late value's memory */
} ig_slot;

/* One step. */
typedef struct ig_job {
    const ig_step *step;
    ig_frame *frame;
    ig_timing timing;
    bool idle;            /* at these shapes there is nothing to do while running */
    ig_launch launch;     /* with no tactic when the reference kernel runs */
    struct ig_fork *fork; /* that it is a step of, or NULL */
    int branch, next_in_branch;
    uint32_t repeats;
    ig_frame **bodies;
    /* A late step remembers its inputs, so that it is prepared again only when they change. */
    ig_arena state;
    const ig_tensor **seen;
    bool sized; /* the rule gave its outputs' shapes */
} ig_job;

struct ig_frame {
    const ig_plan *plan;
    ig_runner *runner;
    ig_slot *slots; /* by value id */
    ig_job *jobs;
    bool prepared;
    ig_arena state;   /* what was worked out for the current shapes */
    ig_arena scratch; /* for one rule or reference kernel at a time */
    ig_buffer memory;
    size_t touched_pages; /* huge ones, at the start of `memory` */
    ig_pool pool;
    ig_device_frame *device;    /* NULL if the plan is the CPU's */
    IG_LIST(ig_slot *) movable; /* views of inputs and outputs, whose addresses change */
    ig_tally *tallies;          /* by step; if it is set, runs are profiled */
};

static inline ig_slot *ig_slot_of(const ig_frame *frame, const ig_value *value) {
    return &frame->slots[value->id];
}

/* It lives as long as the runner's arena. */
ig_frame *ig_new_frame(ig_runner *runner, const ig_plan *plan);
/* Whether the frame is prepared for inputs of these types and shapes. */
bool ig_frame_fits(const ig_frame *frame, const ig_tensor *const *inputs);
/* Reads no input's data. */
ig_status ig_prepare_frame(ig_frame *frame, const ig_tensor *const *inputs);
/* `targets`, if given, has for each output NULL or memory of its prepared size to compute it in.
 * An output that is late or is part of another value ignores its target. */
ig_status ig_run_frame(ig_frame *frame, const ig_tensor *const *inputs, void *const *targets);
const ig_tensor *ig_frame_output(const ig_frame *frame, size_t index);

/* ---- Between the files that implement frames ---- */

static inline bool ig_job_has_work(const ig_job *job) {
    return !job->idle || job->timing == IG_LATE;
}

/* Applies the shape rule to the job's inputs as they stand, and sets `sized`. */
ig_status ig_size_job(ig_job *job);
/* Picks the tactic or the reference kernel for the job's shapes, and sets `idle`. */
void ig_choose_kernel(ig_job *job);
void ig_prepare_kernel(ig_job *job, ig_arena *state);
ig_status ig_run_kernel(ig_job *job);
ig_status ig_run_reference(ig_job *job);
ig_status ig_run_job(ig_job *job);
ig_status ig_run_steps(ig_frame *frame, int first, int end);
/* Gives a late output a shape that only running could tell, and memory. */
ig_status ig_size_output(const ig_job *job, int output, const ig_tensor *shape);
/* Makes planned values views of one another where that saves a copy. */
void ig_find_views(ig_frame *frame);
/* Gives each planned value its address. */
ig_status ig_lay_out_memory(ig_frame *frame);
void ig_bind_memory(ig_frame *frame, const ig_tensor *const *inputs, void *const *targets);

#endif
