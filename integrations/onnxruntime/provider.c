/* The execution provider that ONNX Runtime loads, and the factory that makes one per session. */
#include <stdlib.h>

#include "kernel.h"
#include "options.h"
#include "partition.h"
#include "saved.h"
#include "translate.h"

typedef struct provider {
    ig_ort_ep calls;
    const OrtLogger *logger;
    OrtKeyValuePairs *entries; /* the session's configuration */
} provider;

static const char *provider_name(const OrtEp *self) {
    (void)self;
    return IG_ORT_PROVIDER;
}

/* ---- Claiming ---- */

typedef struct offer {
    const provider *provider;
    const OrtGraph *graph;
    OrtEpGraphSupportInfo *support;
} offer;

static void claim(ig_ort_job *job, void *argument) {
    const offer *o = argument;
    ig_ort_claim(job, o->graph, o->provider->logger, o->support);
}

static OrtStatus *get_capability(OrtEp *self, const OrtGraph *graph,
                                 OrtEpGraphSupportInfo *support) {
    return ig_ort_attempt(claim, &(offer){(provider *)self, graph, support});
}

/* ---- Compiling ---- */

typedef struct group {
    const provider *provider;
    const OrtGraph *graph;
    const OrtNode *fused;
    ig_ort_kernel *kernel;
    OrtNode **saved; /* NULL unless the engine is to be saved */
} group;

static void compile_group(ig_ort_job *job, void *argument) {
    group *g = argument;
    const provider *p = g->provider;
    ig_ort_nodes nodes = ig_ort_graph_nodes(job, g->graph);
    bool is_saved = ig_ort_is_saved(job, nodes.items[0]);
    const OrtNode *whole = is_saved ? nodes.items[0] : g->fused;
    ig_ort_piece piece = {g->graph, nodes, ig_ort_node_inputs(job, whole),
                          ig_ort_node_outputs(job, whole)};
    const char *name = ig_ort_node_name(job, g->fused);
    const ig_options *options = ig_ort_options(job, p->entries, p->logger, piece.inputs);
    g->kernel = ig_ort_new_kernel(job);
    ig_engine *engine =
        is_saved ? ig_ort_load(job, whole, options) : ig_ort_build(job, &piece, options);
    ig_ort_set_engine(job, g->kernel, engine, g->fused, piece.inputs, piece.outputs);
    ig_ort_log((void *)p->logger, IG_LOG_INFO,
               ig_ort_format(job, "%s runs %zu nodes as %zu layers on %s", name, nodes.count,
                             ig_engine_layer_count(engine), ig_engine_property(engine, "device")));
    if (g->saved) *g->saved = ig_ort_save(job, engine, name, piece.inputs, piece.outputs);
}

static void release_kernels(OrtEp *self, OrtNodeComputeInfo **kernels, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++) {
        ig_ort_free_kernel((ig_ort_kernel *)kernels[i]);
        kernels[i] = NULL;
    }
}

static OrtStatus *compile(OrtEp *self, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **kernels, OrtNode **saved) {
    const provider *p = (provider *)self;
    bool saves = saved && ig_ort_saves_engines(p->entries);
    for (size_t i = 0; i < count; i++) {
        group g = {p, graphs[i], fused[i], .saved = saves ? &saved[i] : NULL};
        OrtStatus *failure = ig_ort_attempt(compile_group, &g);
        kernels[i] = (OrtNodeComputeInfo *)g.kernel;
        if (failure) {
            release_kernels(self, kernels, i + 1);
            return failure;
        }
    }
    return NULL;
}

/* ---- The factory ---- */

static void check_options(ig_ort_job *job, void *argument) {
    const provider *p = argument;
    ig_ort_check_options(job, p->entries, p->logger);
}

static void release_provider(OrtEpFactory *factory, OrtEp *self) {
    (void)factory;
    provider *p = (provider *)self;
    if (p) ig_ort.ReleaseKeyValuePairs(p->entries);
    free(p);
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **created) {
    (void)devices, (void)metadata, (void)device_count;
    *created = NULL;
    provider *p = malloc(sizeof *p);
    if (!p) return ig_ort.CreateStatus(IG_ORT_FAIL, "out of memory");
    *p = (provider){.calls = {.ort_version_supported = IG_ORT_VERSION,
                              .GetName = provider_name,
                              .GetCapability = get_capability,
                              .Compile = compile,
                              .ReleaseNodeComputeInfos = release_kernels},
                    .logger = logger};
    OrtStatus *failure = ig_ort.GetSessionOptionsConfigEntries(options, &p->entries);
    if (!failure) failure = ig_ort_attempt(check_options, p);
    if (failure)
        release_provider(factory, (OrtEp *)p);
    else
        *created = (OrtEp *)p;
    return failure;
}

/* Tensors pass in host memory wherever an engine runs, so to ONNX Runtime this is a CPU. */
static OrtStatus *choose_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                 size_t device_count, OrtEpDevice **chosen, size_t capacity,
                                 size_t *count) {
    *count = 0;
    for (size_t i = 0; i < device_count && capacity; i++) {
        if (ig_ort.HardwareDevice_Type(devices[i]) != IG_ORT_CPU) continue;
        OrtStatus *failure = ig_ort.CreateEpDevice(factory, devices[i], NULL, NULL, chosen);
        *count = failure ? 0 : 1;
        return failure;
    }
    return NULL;
}

static const char *factory_name(const OrtEpFactory *factory) {
    (void)factory;
    return IG_ORT_PROVIDER;
}

static const char *vendor_name(const OrtEpFactory *factory) {
    (void)factory;
    return "ingot";
}

static uint32_t no_vendor_id(const OrtEpFactory *factory) {
    (void)factory;
    return 0;
}

static const char *version(const OrtEpFactory *factory) {
    (void)factory;
    return ig_version();
}

static OrtStatus *no_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory,
                               const OrtKeyValuePairs *options, OrtAllocator **allocator) {
    (void)factory, (void)memory, (void)options;
    *allocator = NULL;
    return NULL;
}

static OrtStatus *no_data_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool no_streams(const OrtEpFactory *factory) {
    (void)factory;
    return false;
}

OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *api_base,
                             const OrtLogger *logger, OrtEpFactory **factories, size_t capacity,
                             size_t *count) {
    static ig_ort_factory factory = {.ort_version_supported = IG_ORT_VERSION,
                                     .GetName = factory_name,
                                     .GetVendor = vendor_name,
                                     .GetSupportedDevices = choose_devices,
                                     .CreateEp = create_provider,
                                     .ReleaseEp = release_provider,
                                     .GetVendorId = no_vendor_id,
                                     .GetVersion = version,
                                     .CreateAllocator = no_allocator,
                                     .CreateDataTransfer = no_data_transfer,
                                     .IsStreamAware = no_streams};
    (void)registered_name, (void)logger;
    *count = 0;
    OrtStatus *failure = ig_ort_connect(api_base);
    if (!failure && capacity) factories[(*count)++] = (OrtEpFactory *)&factory;
    return failure;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    (void)factory;
    return NULL;
}
