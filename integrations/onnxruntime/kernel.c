/* Running an engine in the place of a fused node. */
#include "kernel.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct span {
    uintptr_t start, end;
} span;

/* What one run needs to itself. */
typedef struct lane {
    struct lane *next;
    ig_context *context;
    span *inputs;    /* where each lies */
    bool is_bound[]; /* by output: whether the engine writes into ONNX Runtime's tensor */
} lane;

/* One of the engine's inputs or outputs, as ONNX Runtime knows it. */
typedef struct port {
    size_t position; /* in the fused node; IG_ORT_ABSENT for an output that nothing reads */
    ig_dtype dtype;
} port;

struct ig_ort_kernel {
    ig_ort_compute calls;
    ig_engine *engine;
    port *inputs, *outputs;
    pthread_mutex_t lock;
    lane *idle;
};

typedef struct run {
    ig_ort_kernel *kernel;
    OrtKernelContext *call;
    lane *lane;
} run;

/* ---- Lanes ---- */

static void take_lane(ig_ort_job *job, run *r) {
    ig_ort_kernel *kernel = r->kernel;
    pthread_mutex_lock(&kernel->lock);
    r->lane = kernel->idle;
    if (r->lane) kernel->idle = r->lane->next;
    pthread_mutex_unlock(&kernel->lock);
    if (!r->lane) {
        size_t flags = ig_engine_output_count(kernel->engine) * sizeof(bool);
        r->lane = ig_ort_calloc(job, 1, sizeof(lane) + flags);
    }
    if (!r->lane->inputs)
        r->lane->inputs = ig_ort_calloc(job, ig_engine_input_count(kernel->engine), sizeof(span));
    if (!r->lane->context)
        ig_ort_require(job, ig_context_create(kernel->engine, &r->lane->context));
}

static void return_lane(ig_ort_kernel *kernel, lane *used) {
    pthread_mutex_lock(&kernel->lock);
    used->next = kernel->idle;
    kernel->idle = used;
    pthread_mutex_unlock(&kernel->lock);
}

/* ---- A run ---- */

static void bind_input(ig_ort_job *job, const run *r, size_t index) {
    const OrtValue *value;
    IG_ORT(job, KernelContext_GetInput, r->call, r->kernel->inputs[index].position, &value);
    ig_ort_tensor t = ig_ort_read_tensor(job, value);
    ig_ort_require(job,
                   ig_context_set_input(r->lane->context, index, t.dtype, t.rank, t.dims, t.data));
    size_t bits = t.dtype == IG_STRING ? 0 : (size_t)ig_dtype_bits(t.dtype);
    for (int axis = 0; axis < t.rank; axis++) bits *= (size_t)t.dims[axis];
    r->lane->inputs[index] = (span){(uintptr_t)t.data, (uintptr_t)t.data + (bits + 7) / 8};
}

static OrtValue *make_output(ig_ort_job *job, const run *r, size_t index, const ig_tensor *like) {
    /* ONNX Runtime sizes the tensor by the type that it expects. */
    ig_dtype expected = r->kernel->outputs[index].dtype;
    if (ig_tensor_kind(like) != IG_TENSOR || ig_tensor_dtype(like) != expected)
        ig_ort_refuse(job, "'%s' is not the tensor of %s that ONNX Runtime expects",
                      ig_port_name(ig_engine_output(r->kernel->engine, index)),
                      ig_dtype_name(expected));
    OrtValue *value;
    IG_ORT(job, KernelContext_GetOutput, r->call, r->kernel->outputs[index].position,
           ig_tensor_dims(like), (size_t)ig_tensor_rank(like), &value);
    return value;
}

/* A caller may bind a state's next value to the memory of its last. */
static bool overlaps_input(const run *r, const void *data, size_t size) {
    for (size_t i = 0; i < ig_engine_input_count(r->kernel->engine); i++) {
        span input = r->lane->inputs[i];
        if ((uintptr_t)data < input.end && input.start < (uintptr_t)data + size) return true;
    }
    return false;
}

static void bind_output(ig_ort_job *job, const run *r, size_t index) {
    const ig_tensor *planned = ig_context_output(r->lane->context, index);
    void *data = NULL;
    if (planned && ig_tensor_dtype(planned) != IG_STRING &&
        r->kernel->outputs[index].position != IG_ORT_ABSENT)
        IG_ORT(job, GetTensorMutableData, make_output(job, r, index, planned), &data);
    if (data && overlaps_input(r, data, ig_tensor_bytes(planned))) data = NULL;
    r->lane->is_bound[index] = data != NULL;
    ig_ort_require(job, ig_context_set_output(r->lane->context, index, data,
                                              data ? ig_tensor_bytes(planned) : 0));
}

static void copy_strings(ig_ort_job *job, OrtValue *value, const ig_tensor *result) {
    const ig_string *strings = ig_tensor_data(result);
    for (size_t i = 0; i < ig_tensor_bytes(result) / sizeof *strings; i++) {
        char *room;
        IG_ORT(job, GetResizedStringTensorElementBuffer, value, i, strings[i].size, &room);
        if (strings[i].size) memcpy(room, strings[i].data, strings[i].size);
    }
}

static void copy_output(ig_ort_job *job, const run *r, size_t index) {
    const ig_tensor *result = ig_context_output(r->lane->context, index);
    OrtValue *value = make_output(job, r, index, result);
    if (ig_tensor_dtype(result) == IG_STRING) {
        copy_strings(job, value, result);
    } else if (ig_tensor_bytes(result)) {
        void *data;
        IG_ORT(job, GetTensorMutableData, value, &data);
        memcpy(data, ig_tensor_data(result), ig_tensor_bytes(result));
    }
}

static void run_engine(ig_ort_job *job, void *argument) {
    run *r = argument;
    size_t inputs = ig_engine_input_count(r->kernel->engine);
    size_t outputs = ig_engine_output_count(r->kernel->engine);
    take_lane(job, r);
    for (size_t i = 0; i < inputs; i++) bind_input(job, r, i);
    ig_ort_require(job, ig_context_prepare(r->lane->context));
    for (size_t i = 0; i < outputs; i++) bind_output(job, r, i);
    ig_ort_require(job, ig_context_run(r->lane->context));
    for (size_t i = 0; i < outputs; i++)
        if (!r->lane->is_bound[i] && r->kernel->outputs[i].position != IG_ORT_ABSENT)
            copy_output(job, r, i);
}

static OrtStatus *compute(OrtNodeComputeInfo *self, void *state, OrtKernelContext *call) {
    (void)state;
    run r = {(ig_ort_kernel *)self, call, NULL};
    OrtStatus *status = ig_ort_attempt(run_engine, &r);
    if (r.lane) return_lane(r.kernel, r.lane);
    return status;
}

/* ---- The life of a kernel ---- */

static OrtStatus *create_state(OrtNodeComputeInfo *self, OrtNodeComputeContext *context,
                               void **state) {
    (void)context;
    *state = self;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *self, void *state) {
    (void)self, (void)state;
}

ig_ort_kernel *ig_ort_new_kernel(ig_ort_job *job) {
    ig_ort_kernel *kernel = ig_ort_calloc(job, 1, sizeof *kernel);
    kernel->calls = (ig_ort_compute){IG_ORT_VERSION, create_state, compute, release_state};
    pthread_mutex_init(&kernel->lock, NULL);
    return kernel;
}

void ig_ort_free_kernel(ig_ort_kernel *kernel) {
    if (!kernel) return;
    while (kernel->idle) {
        lane *first = kernel->idle;
        kernel->idle = first->next;
        ig_context_free(first->context);
        free(first->inputs);
        free(first);
    }
    ig_engine_free(kernel->engine);
    pthread_mutex_destroy(&kernel->lock);
    free(kernel->inputs);
    free(kernel->outputs);
    free(kernel);
}

static void match_ports(ig_ort_job *job, ig_ort_values values, ig_ort_values of_fused,
                        port *ports) {
    ig_ort_index index = ig_ort_index_values(job, of_fused);
    for (size_t i = 0; i < values.count; i++) {
        if (!values.items[i]) ig_ort_refuse(job, "the node leaves out one of its engine's tensors");
        ports[i] = (port){ig_ort_find(index, ig_ort_value_name(job, values.items[i])),
                          ig_ort_value_type(job, values.items[i]).dtype};
    }
}

void ig_ort_set_engine(ig_ort_job *job, ig_ort_kernel *kernel, ig_engine *engine,
                       const OrtNode *fused, ig_ort_values inputs, ig_ort_values outputs) {
    kernel->engine = engine;
    if (ig_engine_input_count(engine) != inputs.count ||
        ig_engine_output_count(engine) != outputs.count)
        ig_ort_refuse(job, "the engine has %zu inputs and %zu outputs, expected %zu and %zu",
                      ig_engine_input_count(engine), ig_engine_output_count(engine), inputs.count,
                      outputs.count);
    kernel->inputs = ig_ort_calloc(job, inputs.count, sizeof(port));
    kernel->outputs = ig_ort_calloc(job, outputs.count, sizeof(port));
    match_ports(job, inputs, ig_ort_node_inputs(job, fused), kernel->inputs);
    match_ports(job, outputs, ig_ort_node_outputs(job, fused), kernel->outputs);
}
