/* A plugin with one operator. example.Gate(x) {alpha} splits the last axis of a float32 tensor into
 * halves a and b, and gives alpha * a * b.
 *
 *     cc -shared -fPIC gate.c -o libgate.so -ldl -lpthread
 *     ingot --onnx=model.onnx --plugins=./libgate.so */
#include <ingot/plugin.h>

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { ALPHA };
static const ig_plugin_attribute attributes[] = {{.name = "alpha", .kind = IG_FLOAT_ATTRIBUTE},
                                                 {0}};

static const char *gate_shape(const ig_plugin_call *call) {
    if (call->input_count != 1 || call->output_count != 1) return "expected one input and output";
    const ig_plugin_tensor *x = &call->inputs[0];
    if (x->dtype != IG_FLOAT32 || x->rank < 1) return "expected float32 of rank 1 or more";
    int64_t width = x->dims[x->rank - 1];
    if (width > 0 && width % 2) return "the last dimension is odd";
    call->outputs[0] = *x;
    call->outputs[0].dims[x->rank - 1] = width < 0 ? -1 : width / 2;
    return NULL;
}

typedef struct arguments {
    const float *x;
    float *y;
    int64_t count, half;
    float alpha;
} arguments;

static arguments arguments_of(const ig_plugin_call *call) {
    const ig_plugin_tensor *y = &call->outputs[0];
    const ig_plugin_attribute *alpha = &call->attributes[ALPHA];
    arguments a = {call->inputs[0].data, y->data, 1, y->dims[y->rank - 1],
                   alpha->count ? alpha->floats[0] : 1};
    for (int i = 0; i < y->rank; i++) a.count *= y->dims[i];
    return a;
}

static const char *gate_run(const ig_plugin_call *call) {
    arguments a = arguments_of(call);
    for (int64_t i = 0; i < a.count; i++) {
        const float *first = a.x + i + i / a.half * a.half;
        a.y[i] = a.alpha * first[0] * first[a.half];
    }
    return NULL;
}

/* ---- On a GPU ----
 * With nvcc this would be `kernel<<<blocks, threads, 0, call->stream>>>(...)`. The same loop as
 * PTX, launched through the driver, needs no CUDA toolkit to build. */

static const char ptx[] =
    ".version 7.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry gate(.param .u64 x, .param .u64 y, .param .u64 count, .param .u64 half,\n"
    "                     .param .f32 alpha) {\n"
    "  .reg .pred %p<2>; .reg .b32 %r<4>; .reg .b64 %rd<9>; .reg .f32 %f<4>;\n"
    "  ld.param.u64 %rd1, [x]; ld.param.u64 %rd2, [y]; ld.param.u64 %rd3, [count];\n"
    "  ld.param.u64 %rd4, [half]; ld.param.f32 %f1, [alpha];\n"
    "  mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x;\n"
    "  mul.wide.u32 %rd5, %r1, %r2; cvt.u64.u32 %rd6, %r3; add.s64 %rd5, %rd5, %rd6;\n"
    "  setp.ge.s64 %p1, %rd5, %rd3; @%p1 bra done;\n"
    "  div.s64 %rd6, %rd5, %rd4; mad.lo.s64 %rd6, %rd6, %rd4, %rd5;\n"
    "  mad.lo.s64 %rd7, %rd6, 4, %rd1; ld.global.f32 %f2, [%rd7];\n"
    "  mad.lo.s64 %rd7, %rd4, 4, %rd7; ld.global.f32 %f3, [%rd7];\n"
    "  mul.f32 %f1, %f1, %f2; mul.f32 %f1, %f1, %f3;\n"
    "  mad.lo.s64 %rd8, %rd5, 4, %rd2; st.global.f32 [%rd8], %f1;\n"
    "done:\n  ret;\n}\n";

static int (*launch_kernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                            unsigned, void *, void **, void **);
static void *kernel; /* for the first GPU that runs it */

static void find(void *driver, const char *name, void *function) {
    void *address = dlsym(driver, name);
    memcpy(function, (void *)&address, sizeof address);
}

static void load_kernel(void) {
    int (*load_module)(void **, const void *), (*get_function)(void **, void *, const char *);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *module;
    find(driver, "cuModuleLoadData", (void *)&load_module);
    find(driver, "cuModuleGetFunction", (void *)&get_function);
    find(driver, "cuLaunchKernel", (void *)&launch_kernel);
    if (load_module(&module, ptx) || get_function(&kernel, module, "gate")) kernel = NULL;
}

static const char *gate_launch(const ig_plugin_call *call) {
    enum { THREADS = 256 };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_kernel);
    if (!kernel) return "the kernel could not be loaded";
    arguments a = arguments_of(call);
    void *parameters[] = {(void *)&a.x, (void *)&a.y, &a.count, &a.half, &a.alpha};
    unsigned blocks = (unsigned)((a.count + THREADS - 1) / THREADS);
    if (launch_kernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, call->stream, parameters, NULL))
        return "the kernel could not be launched";
    return NULL;
}

const ig_plugin_operator *ig_plugin_operator_at(size_t index) {
    static const ig_plugin_operator gate = {.version = IG_PLUGIN_VERSION,
                                            .domain = "example",
                                            .name = "Gate",
                                            .attributes = attributes,
                                            .shape = gate_shape,
                                            .run = gate_run,
                                            .launch = gate_launch};
    return index == 0 ? &gate : NULL;
}
