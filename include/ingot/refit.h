/* Giving an engine new weights, with no timing repeated.
 *
 * Weights are the model's numeric initializers and Constant nodes, under their ONNX names and in
 * their ONNX type and shape, whatever the build made of them. Where a subgraph repeats a name,
 * its weight is "name #2", and so on. One thread uses a refitter at a time. */
#ifndef INGOT_REFIT_H
#define INGOT_REFIT_H

#include <ingot/ingot.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ig_refitter ig_refitter;

/* The engine is not changed, and must outlive the refitter. */
IG_API ig_status ig_refitter_create(const ig_engine *engine, ig_refitter **refitter);
/* From an engine file, which may be stripped. No plan is loaded. */
IG_API ig_status ig_refitter_open(const char *path, ig_refitter **refitter);
IG_API void ig_refitter_free(ig_refitter *refitter);

IG_API size_t ig_refitter_weight_count(const ig_refitter *refitter);
/* NULL past the end. */
IG_API const ig_port *ig_refitter_weight(const ig_refitter *refitter, size_t index);
/* Whether the weight was stripped, and has not been given since. */
IG_API bool ig_refitter_is_missing(const ig_refitter *refitter, size_t index);

/* The data is copied. */
IG_API ig_status ig_refitter_set_weight(ig_refitter *refitter, const char *name, ig_dtype dtype,
                                        int rank, const int64_t *dims, const void *data);
/* Copies every weight of an ONNX file, or none if it differs from the engine's model in more than
 * their values. A file with no nodes may hold just some of them. */
IG_API ig_status ig_refitter_read_model(ig_refitter *refitter, const char *path);

/* Makes a new engine, which needs neither the refitter nor the old one. `options` may be NULL, and
 * count as they do for loading. Weights that were not given stay as they were. */
IG_API ig_status ig_refitter_build(const ig_refitter *refitter, const ig_options *options,
                                   ig_engine **engine);

/* Saves an engine without its weights of 1 KiB or more. Only ig_refitter_open reads such a file. */
IG_API ig_status ig_engine_save_stripped(const ig_engine *engine, const char *path);

#ifdef __cplusplus
}
#endif

#endif
