/* Running frames on a back end that has memory of its own.
 *
 * The host walks the steps as it does for the CPU, but a device step is only put on the context's
 * stream. A copy to the host waits for the stream, and a copy to the device goes through pinned
 * memory of its own, so no other host memory is ever in use behind the host's back. */
#ifndef IG_RUNTIME_DEVICE_H
#define IG_RUNTIME_DEVICE_H

#include "backend/device.h"
#include "runtime/frame.h"

/* One context's hold on the device. */
struct ig_device {
    const ig_backend *backend;
    const ig_device_calls *calls;
    ig_device_info info;
    ig_budget *budget;
    void *stream;
    uint64_t epoch; /* counts the times that the stream has been waited for, from 1 */
    ig_buffer scratch;
    void *step_start, *step_end; /* events, for profiling */
    bool use_graphs;
};

/* The pinned memory behind one copy to the device. */
typedef struct ig_staging {
    ig_buffer buffer;
    uint64_t epoch; /* in which the device was last told to read it */
    bool settled;   /* it holds an early value, which lasts until the shapes change */
} ig_staging;

/* What a frame has on the device. */
struct ig_device_frame {
    ig_buffer memory;
    ig_buffer *separate; /* by value id: in place of `memory`, if each tensor is to be separate */
    ig_pool pool;
    ig_staging *staging; /* by step */
    ig_buffer *carried;  /* what loops take from trip to trip; they run one at a time */
    int carried_count;
    IG_LIST(struct ig_segment) segments;
};

/* device.c */

/* Sets runner->device, which lasts as long as the runner's arena. */
ig_status ig_open_device(ig_runner *runner, const ig_backend *backend);
/* Waits for the stream. Bad data is reported with the node that met it. */
ig_status ig_synchronize(ig_device *device);
/* As ig_buffer_reserve and ig_buffer_free. */
ig_status ig_reserve_on(ig_device *device, ig_memory_kind kind, ig_buffer *buffer, size_t size);
void ig_release_on(ig_device *device, ig_memory_kind kind, ig_buffer *buffer);
/* On any of the device's streams. Does nothing for no bytes. */
ig_status ig_copy_on(const ig_device *device, void *stream, ig_direction direction, void *to,
                     const void *from, size_t size);
/* Sets frame->device. */
void ig_add_device_frame(ig_frame *frame);
/* Gives a late value memory from the device's pool. */
ig_status ig_take_device_memory(ig_frame *frame, ig_slot *slot);
/* The members of ig_host, for a call whose host_data is its job. */
ig_status ig_hold_on_device(const ig_call *call, int buffer, const ig_tensor *value,
                            ig_tensor *held);
ig_status ig_emit_on_device(const ig_call *call, int output, const ig_tensor *value);
ig_status ig_run_on_device(ig_job *job);
/* Runs the job, and waits to learn how long the device took. */
ig_status ig_time_on_device(ig_job *job, double *seconds);

/* graphs.c */

/* Before a frame is prepared, and after. */
ig_status ig_forget_segments(ig_frame *frame);
void ig_find_segments(ig_frame *frame);
/* Runs all the frame's steps, as graphs where it can. */
ig_status ig_run_segments(ig_frame *frame);

/* upload.c */

/* Loads the kernels and the weights of a plan and its bodies, for as long as the arena lasts. It
 * shares the weights that `first`, the engine's own plan, has there already. */
ig_status ig_upload_plan(ig_arena *arena, const ig_backend *backend, const ig_plan *first,
                         ig_plan *plan);

#endif
