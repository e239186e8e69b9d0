/* ingot: build an engine from an ONNX model, and run it.
 *
 * An engine is immutable and may be shared between threads. A context holds one caller's memory
 * and is used by one thread at a time. Paths and names are UTF-8. A pointer that a getter returns
 * is borrowed from the handle it was asked of. Every `_free` function accepts NULL. */
#ifndef INGOT_INGOT_H
#define INGOT_INGOT_H

#include <ingot/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options, for building and for loading ---- */

typedef struct ig_options ig_options;

IG_API ig_status ig_options_create(ig_options **options);
IG_API void ig_options_free(ig_options *options);
/* "cpu"; a GPU, as "1", "cuda:1" or "cuda" for 0; or "fastest", which times both and keeps the
 * winner. The default is the first usable GPU, else the CPU. */
IG_API ig_status ig_options_set_device(ig_options *options, const char *device);
/* How many GPUs the driver has; 0 if there is no driver. */
IG_API int ig_gpu_count(void);
/* Also gives the engine a plan for cards like "sm_87", none of which need be here. */
IG_API ig_status ig_options_add_target(ig_options *options, const char *target);
/* Lets a GPU keep weights and activations as float16. Off by default. */
IG_API void ig_options_set_fp16(ig_options *options, bool fp16);
/* Lets a GPU round the operands of float32 products to 10 bits. On by default. */
IG_API void ig_options_set_tf32(ig_options *options, bool tf32);
/* The most CPU threads that one run uses. 0, the default, is all, or OMP_NUM_THREADS if fewer. */
IG_API ig_status ig_options_set_threads(ig_options *options, int threads);
/* 0 picks tactics by a cost model and times nothing; 1 to 5 time more and more of them. The
 * default is 3. */
IG_API ig_status ig_options_set_optimization_level(ig_options *options, int level);
/* Runs the model as it was written, on the plain reference kernels: slow, and the yardstick for
 * an optimised engine. It runs on the CPU, whatever the device. */
IG_API void ig_options_set_reference(ig_options *options, bool reference);
/* Steers tuning for an input with dynamic dimensions. Shapes outside the range still run.
 * `input` may hold one `*`, which matches any run of characters; an exact name wins. */
IG_API ig_status ig_options_set_shape(ig_options *options, const char *input, ig_shape_role role,
                                      int rank, const int64_t *dims);
/* Makes loading fail, rather than rebuild, when an engine has no plan for this machine. */
IG_API void ig_options_set_strict_loading(ig_options *options, bool strict);
IG_API void ig_options_set_log(ig_options *options, ig_log_fn log, void *user);
IG_API void ig_options_set_progress(ig_options *options, ig_progress_fn progress, void *user);

/* ---- Engines ---- */

typedef struct ig_engine ig_engine;

/* `options` may be NULL. Memory that is passed in is not used after the call. `folder` is where
 * external data is looked for ("" is the current one), or NULL to allow none. */
IG_API ig_status ig_engine_build_file(const char *path, const ig_options *options,
                                      ig_engine **engine);
IG_API ig_status ig_engine_build_memory(const void *onnx, size_t size, const char *folder,
                                        const ig_options *options, ig_engine **engine);
IG_API ig_status ig_engine_load_file(const char *path, const ig_options *options,
                                     ig_engine **engine);
IG_API ig_status ig_engine_load_memory(const void *data, size_t size, const ig_options *options,
                                       ig_engine **engine);
/* Whether these bytes, the first 8 or more of a file, begin an engine. */
IG_API bool ig_is_engine(const void *data, size_t size);
/* Replaces `path` whole or not at all. */
IG_API ig_status ig_engine_save(const ig_engine *engine, const char *path);
/* Returns room for `size` bytes. NULL makes the call fail with IG_NO_MEMORY, and copy nothing. */
typedef void *(*ig_room_fn)(void *user, size_t size);
/* Writes what ig_engine_save would into memory that one call of `room` gives. */
IG_API ig_status ig_engine_save_memory(const ig_engine *engine, ig_room_fn room, void *user);
/* Free the engine's contexts first. */
IG_API void ig_engine_free(ig_engine *engine);

/* The model's metadata_props. Keys and values are NULL past the end. */
IG_API size_t ig_engine_metadata_count(const ig_engine *engine);
IG_API const char *ig_engine_metadata_key(const ig_engine *engine, size_t index);
IG_API const char *ig_engine_metadata_value(const ig_engine *engine, size_t index);
/* NULL for a key that the engine lacks. The keys are:
 * - of the model: "producer_name", "graph_name", "domain", "description", "graph_description" and
 *   "version";
 * - of the engine: "device" ("cpu" or "cuda"), "target", "threads" and "deserialize_seconds", which
 *   is how long its plan took to open; and those of <ingot/precision.h>;
 * - of a GPU: "device_index", "device_name", "compute_capability", "device_memory" (in bytes),
 *   "multiprocessors" and "integrated" ("0" or "1"). */
IG_API const char *ig_engine_property(const ig_engine *engine, const char *key);

/* What is known, before a run, of an input or output of an engine or of a layer. */
typedef struct ig_port ig_port;

IG_API size_t ig_engine_input_count(const ig_engine *engine);
IG_API size_t ig_engine_output_count(const ig_engine *engine);
/* NULL past the end. */
IG_API const ig_port *ig_engine_input(const ig_engine *engine, size_t index);
IG_API const ig_port *ig_engine_output(const ig_engine *engine, size_t index);

IG_API const char *ig_port_name(const ig_port *port);
IG_API ig_kind ig_port_kind(const ig_port *port);
IG_API bool ig_port_is_optional(const ig_port *port);
/* Whether the plan keeps it in a GPU's memory. */
IG_API bool ig_port_is_on_device(const ig_port *port);
/* For a sequence, the type, rank and dimensions are those of its tensors. */
IG_API ig_dtype ig_port_dtype(const ig_port *port);
/* -1 if it is not known. */
IG_API int ig_port_rank(const ig_port *port);
/* -1 if it is dynamic. */
IG_API int64_t ig_port_dim(const ig_port *port, int axis);
/* The model's name for a dynamic dimension, or NULL. */
IG_API const char *ig_port_dim_name(const ig_port *port, int axis);

/* One step of the engine's plan: an ONNX node, or several of them fused. */
typedef struct ig_layer ig_layer;

IG_API size_t ig_engine_layer_count(const ig_engine *engine);
/* In the order of execution; NULL past the end. */
IG_API const ig_layer *ig_engine_layer(const ig_engine *engine, size_t index);

/* Unique within the engine. */
IG_API const char *ig_layer_name(const ig_layer *layer);
IG_API const char *ig_layer_type(const ig_layer *layer);
/* "reference" for a layer that has no fast kernel; "view" for one that moves no data; "shape"
 * for one that works out sizes. On a GPU also "copy", to or from the host, and "control" for one
 * that runs subgraphs. */
IG_API const char *ig_layer_tactic(const ig_layer *layer);
/* The engine's, or "cpu" for a layer that the engine's GPU has no kernel for. */
IG_API const char *ig_layer_device(const ig_layer *layer);
IG_API ig_dtype ig_layer_precision(const ig_layer *layer);
/* Whether each run takes one 8-bit scale from the whole of the layer's input, so that the rows of
 * a batch affect each other. */
IG_API bool ig_layer_has_shared_scale(const ig_layer *layer);
/* Each is NULL past the end. Origins are the names of the ONNX nodes behind the layer; its
 * inputs leave the weights out. */
IG_API const char *ig_layer_origin(const ig_layer *layer, size_t index);
IG_API const ig_port *ig_layer_input(const ig_layer *layer, size_t index);
IG_API const ig_port *ig_layer_output(const ig_layer *layer, size_t index);

/* ---- Running ---- */

typedef struct ig_context ig_context;

IG_API ig_status ig_context_create(const ig_engine *engine, ig_context **context);
IG_API void ig_context_free(ig_context *context);

/* Binds an input until it is bound again. `data` is borrowed, never written, and aligned for its
 * type. An optional input that is not bound is absent, and a call that fails leaves the input
 * unbound. Numbers in one of the context's own outputs may be given, and are copied. */
IG_API ig_status ig_context_set_input(ig_context *context, size_t index, ig_dtype dtype, int rank,
                                      const int64_t *dims, const void *data);
/* Binds a sequence of `length` tensors, each of which ig_context_set_input_item then gives. */
IG_API ig_status ig_context_set_input_sequence(ig_context *context, size_t index, size_t length);
IG_API ig_status ig_context_set_input_item(ig_context *context, size_t index, size_t item,
                                           ig_dtype dtype, int rank, const int64_t *dims,
                                           const void *data);
IG_API ig_status ig_context_unset_input(ig_context *context, size_t index);

/* Has runs write a tensor output into the caller's memory, which overlaps no input or other
 * output; a run fails if `capacity` bytes are too few. With NULL, the default, the output is the
 * context's own memory. */
IG_API ig_status ig_context_set_output(ig_context *context, size_t index, void *data,
                                       size_t capacity);

/* Plans memory for the bound inputs' shapes. A run does this itself when it must; call it to
 * learn the outputs' shapes beforehand. */
IG_API ig_status ig_context_prepare(ig_context *context);
IG_API ig_status ig_context_run(ig_context *context);
/* After a run: the output, valid until the next prepare or run. After a prepare: its type and
 * shape with no data, or NULL if they depend on the inputs' values. NULL after a failure. */
IG_API const ig_tensor *ig_context_output(const ig_context *context, size_t index);

/* Makes a run return IG_CANCELLED at its next layer: the one in progress, or the one that follows
 * an ig_context_prepare. At other times it does nothing. Any thread or signal handler may call it.
 */
IG_API void ig_context_cancel(ig_context *context);
/* A run fails with IG_NO_MEMORY rather than grow the context's working memory past this. What
 * earlier runs took is kept, and counts. 0 means no limit. */
IG_API void ig_context_set_memory_limit(ig_context *context, size_t bytes);

/* While on, runs time each layer. */
IG_API void ig_context_set_profiling(ig_context *context, bool on);
/* The milliseconds that a layer took in the last profiled run. */
IG_API double ig_context_layer_ms(const ig_context *context, size_t layer);

/* ---- On a GPU ----
 * The calls above take and give host memory on any device. Those below let tensors stay on the GPU,
 * whose memory and streams are those of its primary CUDA context. */

/* As ig_context_set_input and ig_context_set_output, for the GPU's memory. With NULL, an output is
 * left there in the context's own. */
IG_API ig_status ig_context_set_device_input(ig_context *context, size_t index, ig_dtype dtype,
                                             int rank, const int64_t *dims, const void *data);
IG_API ig_status ig_context_set_device_output(ig_context *context, size_t index, void *data,
                                              size_t capacity);
/* Runs take their turn in this cudaStream_t: they start after the work that it holds, and its later
 * work sees their outputs in the GPU's memory. NULL is no stream; the default stream is
 * cudaStreamLegacy. */
IG_API ig_status ig_context_set_stream(ig_context *context, void *stream);

/* Starts a run, and returns as soon as the host has no more part in it. Inputs in host memory have
 * been read by then, and bindings may change for the next run, whose copies overlap this one. On
 * the CPU it is ig_context_run. */
IG_API ig_status ig_context_enqueue(ig_context *context);
/* Waits for all enqueued runs. Only then are outputs in host memory complete, and bad data
 * reported. A failure, here or in a later run, ends all of them. */
IG_API ig_status ig_context_wait(ig_context *context);
/* Waits for the earliest enqueued run alone. Its bad data may be reported by a later wait. */
IG_API ig_status ig_context_wait_earliest(ig_context *context);
/* Whether a thread that waits for enqueued runs may spin, which is the default, or must sleep. */
IG_API void ig_context_set_spin_wait(ig_context *context, bool on);

typedef enum ig_phase { IG_PHASE_UPLOAD, IG_PHASE_COMPUTE, IG_PHASE_DOWNLOAD } ig_phase;

/* The GPU's milliseconds for part of the last enqueued run that has ended; 0 on the CPU. */
IG_API double ig_context_phase_ms(const ig_context *context, ig_phase phase);
/* Whether runs whose shapes repeat are replayed as CUDA graphs. On by default. */
IG_API void ig_context_set_cuda_graphs(ig_context *context, bool on);

/* Memory on an engine's GPU, for callers who do not use CUDA themselves. A copy waits for nothing
 * but itself. */
IG_API ig_status ig_device_allocate(const ig_engine *engine, size_t size, void **memory);
IG_API void ig_device_free(const ig_engine *engine, void *memory);
IG_API ig_status ig_device_copy(const ig_engine *engine, ig_direction direction, void *to,
                                const void *from, size_t size);

#ifdef __cplusplus
}
#endif

#endif
