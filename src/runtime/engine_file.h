/* The engine file: a container for a source model, build options and plans.
 * docs/engine-file.md describes the format. */
#ifndef IG_RUNTIME_ENGINE_FILE_H
#define IG_RUNTIME_ENGINE_FILE_H

#include "onnx/onnx.h"

typedef struct ig_plan_image {
    const char *target;  /* the back end's, such as "cpu-avx2" */
    const char *release; /* of the ingot that made it */
    bool is_measured;    /* the error in the options was measured on it */
    ig_bytes skeleton;
    ig_blobs blobs;
    /* For the shapes that fail its guard, or NULL. It has no target or release of its own. */
    const struct ig_plan_image *general;
} ig_plan_image;

/* The contents of an engine file. An image borrows everything that it points at. */
typedef struct ig_engine_image {
    ig_bytes source; /* the model's skeleton */
    ig_blobs source_blobs;
    ig_bytes options; /* opaque here */
    ig_plan_image *plans;
    size_t plan_count;
    const struct ig_checksums *checksums; /* NULL unless read from a file */
} ig_engine_image;

/* Replaces `path` whole or not at all, without copying any blob. Identical blobs are stored once,
 * and the same image gives the same bytes. What was read from a file is verified first, so that
 * damage never gets a fresh checksum. Never unwinds. */
ig_status ig_write_engine_file(const ig_engine_image *image, const char *path);

/* The same, into memory that one call of `room` gives. */
ig_status ig_write_engine_memory(const ig_engine_image *image, void *(*room)(void *, size_t),
                                 void *user);

/* Borrows `file`, which is aligned to IG_ALIGNMENT; so are the skeletons and blobs. Verifies the
 * header, the table, the options and the size, but touches no skeleton or blob. */
ig_status ig_read_engine_file(ig_arena *arena, ig_bytes file, ig_engine_image *image);

/* These check a skeleton and its blobs against the checksums of the file that they lie in, and
 * pass what lies in none. They never unwind. */
ig_status ig_verify_plan(const ig_engine_image *image, const ig_plan_image *plan, int threads);
ig_status ig_verify_source(const ig_engine_image *image, int threads);
ig_status ig_verify_image(const ig_engine_image *image, int threads);

#endif
