// What the driver's files share. One lock guards it all, and is held while kernels run.
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include <pthread.h>

#include "api.h"
#include "ptx/ptx.h"

#define SIM_TRY(call)                                                                              \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
        if (result_) return result_;                                                               \
    } while (0)

// Prints why a call is refused, and gives the error.
#define SIM_REFUSE(error, ...) ((CUresult)sim_report(CUDA_ERROR_##error, __VA_ARGS__))

typedef enum { SIM_NEEDS_NOTHING, SIM_NEEDS_INIT, SIM_NEEDS_CONTEXT } sim_need;

// Opens every exported function: holds the lock until it returns, and checks what it needs.
#define SIM_ENTER(need)                                                                            \
    __attribute__((cleanup(sim_unlock), unused)) pthread_mutex_t *lock_ = sim_lock();              \
    SIM_TRY(sim_check(need, __func__))

// context.c
pthread_mutex_t *sim_lock(void);
void sim_unlock(pthread_mutex_t **lock);
void sim_watch_forks(void);
CUresult sim_check(sim_need need, const char *function);

// device.c
typedef struct {
    int sm;      // 0 until cuInit.
    int version; // The driver's: 12040 is CUDA 12.4.
    bool is_integrated;
    bool is_traced; // Each call is named on standard error.
    size_t memory_bytes;
    uint32_t shared_limit; // For one block that opts in.
} sim_device_info;
extern sim_device_info sim_device;
enum { SIM_MAX_THREADS = 1024, SIM_MAX_BLOCK_Z = 64, SIM_MAX_GRID_YZ = 65535 };
enum { SIM_DEFAULT_SHARED_LIMIT = 48 * 1024 };
CUresult sim_check_device(int device);

// handles.c. A handle is a number that is never used again, so stale ones are always caught.
typedef struct {
    const char *name;
    void (*destroy)(void *object);
} sim_class;
void *sim_handle_create(const sim_class *class, void *object);
// Prints why and returns NULL for a handle that is not a live one of that class.
void *sim_handle_find(const sim_class *class, const void *handle);
CUresult sim_handle_destroy(const sim_class *class, const void *handle);
void sim_handles_clear(void);

// work.c
typedef enum { SIM_COPY, SIM_FILL, SIM_LAUNCH, SIM_WAIT, SIM_RECORD } sim_work_kind;

// A place in a stream: after its first `position` pieces of work.
typedef struct {
    CUstream stream; // NULL is nowhere.
    uint64_t position;
} sim_mark;

typedef struct {
    sim_work_kind kind;
    uint64_t to, from; // Device addresses or host pointers.
    size_t size;
    uint32_t pattern;
    CUfunction function;
    sim_launch launch;
    sim_mark awaited;
    CUevent event;
    uint8_t *payload; // Owned: a launch's parameters, or a copy's staged source.
    size_t payload_size;
} sim_work;

typedef struct {
    sim_work *items;
    size_t count;
} sim_work_list;

extern CUresult sim_sticky_error;
extern uint64_t sim_clock; // Counts work done; it stands for nanoseconds, but predicts nothing.
void sim_work_append(sim_work_list *list, const sim_work *work); // Copies the payload.
void sim_work_clear(sim_work_list *list);
void sim_work_run(const sim_work *work);

// streams.c
typedef struct {
    sim_work_list work;
    pthread_t thread;
    unsigned mode;
    bool is_invalidated;
} sim_capture;

typedef struct sim_stream {
    CUstream handle;
    bool is_blocking; // Ordered with the legacy stream.
    sim_work_list queue;
    size_t next;
    uint64_t submitted, completed;
    sim_capture *capture;
    struct sim_stream *older;
} sim_stream;

sim_stream *sim_stream_find(CUstream handle);
CUresult sim_stream_submit(CUstream handle, const sim_work *work);
CUresult sim_stream_finish(CUstream handle);
sim_mark sim_stream_end(const sim_stream *stream);
bool sim_is_reached(sim_mark mark);
void sim_run_until(sim_mark mark);
CUresult sim_finish_all(void);
void sim_streams_clear(void);
// For calls that allocate or synchronise: refuses, and invalidates the captures that forbid them.
CUresult sim_check_not_capturing(const char *function);

// events.c
void sim_event_reached(CUevent handle);

// modules.c: NULL if the function's module has been unloaded.
const sim_kernel *sim_function_kernel(CUfunction handle);

// cubin.c
bool sim_is_cubin(const void *image);
const char *sim_cubin_ptx(const void *image, size_t *size);
int sim_cubin_architecture(const void *image);

typedef struct {
    char *kernel;
    uint32_t registers; // For each thread.
} sim_register_count;

// The caller frees the list, which must start as NULL, and its names.
size_t sim_cubin_register_counts(const void *image, sim_register_count **counts);

#endif
