/* Engines that are saved in a model, as EPContext nodes. */
#include "saved.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DOMAIN_NAME "com.microsoft"
#define OP_NAME "EPContext"
#define SOURCE "source"
#define CONTENTS "ep_cache_context"

/* Empty if the node has no such attribute. */
static ig_string text_attribute(ig_ort_job *job, const OrtNode *node, const char *wanted) {
    ig_ort_attributes attributes = ig_ort_node_attributes(job, node);
    for (size_t i = 0; i < attributes.count; i++) {
        const char *name;
        IG_ORT(job, OpAttr_GetName, attributes.items[i], &name);
        if (!strcmp(name, wanted))
            return ig_ort_attribute_bytes(job, attributes.items[i], IG_ORT_STRING);
    }
    return (ig_string){"", 0};
}

bool ig_ort_is_saved(ig_ort_job *job, const OrtNode *node) {
    return !strcmp(ig_ort_node_op(job, node), DOMAIN_NAME "." OP_NAME) &&
           !strcmp(text_attribute(job, node, SOURCE).data, IG_ORT_PROVIDER);
}

ig_engine *ig_ort_load(ig_ort_job *job, const OrtNode *node, const ig_options *options) {
    ig_string contents = text_attribute(job, node, CONTENTS);
    ig_engine *engine;
    ig_ort_require(job, ig_engine_load_memory(contents.data, contents.size, options, &engine));
    return engine;
}

/* ---- Saving ---- */

typedef struct image {
    void *data;
    size_t size;
} image;

static void *make_room(void *user, size_t size) {
    image *saved = user;
    *saved = (image){malloc(size), size};
    return saved->data;
}

static image save_engine(ig_ort_job *job, const ig_engine *engine) {
    image saved = {0};
    ig_status status = ig_engine_save_memory(engine, make_room, &saved);
    if (status) free(saved.data);
    ig_ort_require(job, status);
    ig_ort_defer(job, free, saved.data);
    if (saved.size > INT_MAX)
        ig_ort_refuse(job, "the engine has %zu bytes, and a model can hold %d: use engine_cache",
                      saved.size, INT_MAX);
    return saved;
}

enum { ATTRIBUTES = 3 };

static void release_attributes(void *argument) {
    OrtOpAttr **attributes = argument;
    for (int i = 0; i < ATTRIBUTES; i++) ig_ort.ReleaseOpAttr(attributes[i]);
}

OrtNode *ig_ort_save(ig_ort_job *job, const ig_engine *engine, const char *name,
                     ig_ort_values inputs, ig_ort_values outputs) {
    image saved = save_engine(job, engine);
    /* Making the node sets to NULL those that it has taken over. */
    OrtOpAttr **attributes = IG_ORT_NEW(job, OrtOpAttr *, ATTRIBUTES);
    ig_ort_defer(job, release_attributes, attributes);
    IG_ORT(job, CreateOpAttr, CONTENTS, saved.data, (int)saved.size, IG_ORT_STRING, &attributes[0]);
    IG_ORT(job, CreateOpAttr, SOURCE, IG_ORT_PROVIDER, (int)strlen(IG_ORT_PROVIDER), IG_ORT_STRING,
           &attributes[1]);
    IG_ORT(job, CreateOpAttr, "embed_mode", &(int64_t){1}, 1, IG_ORT_INT, &attributes[2]);
    OrtNode *node;
    IG_ORT(job, CreateNode, OP_NAME, DOMAIN_NAME, name, ig_ort_value_names(job, inputs),
           inputs.count, ig_ort_value_names(job, outputs), outputs.count, attributes, ATTRIBUTES,
           &node);
    return node;
}
