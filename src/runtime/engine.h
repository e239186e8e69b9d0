/* An engine: a model's source, the plan that runs it here, and their descriptions. */
#ifndef IG_RUNTIME_ENGINE_H
#define IG_RUNTIME_ENGINE_H

#include <ingot/ingot.h>

#include "base/threads.h"
#include "runtime/engine_file.h"
#include "runtime/plan.h"
#include "runtime/settings.h"

struct ig_port {
    const char *name;
    ig_type type;
    ig_place place;
    const int64_t *shapes[IG_SHAPE_ROLES];
    float scale; /* of a float32 binding that has become int8 */
};

typedef IG_LIST(ig_port) ig_ports;

struct ig_layer {
    const char *name, *tactic, *device;
    const ig_step *step;
    ig_ports inputs, outputs;
};

/* The plan made without assumptions, which is opened when a guard first fails. It is the one part
 * of an engine that changes. */
typedef struct ig_fallback {
    /* For a plan that came without one. The runtime cannot build, so the engine's maker does. */
    ig_status (*build)(const ig_engine *engine, ig_arena *arena, ig_plan_image *image);
    ig_lock *lock;
    ig_arena arena;
    ig_plan *plan;
} ig_fallback;

struct ig_engine {
    ig_arena arena;
    ig_engine_image image;
    bool maps_model; /* the source's blobs lie in the model's own files */
    ig_settings settings;
    const ig_backend *backend;
    const ig_backend *host; /* the CPU's, whatever the device */
    int gpu;                /* the number of the back end's device, if it has one */
    int threads;
    ig_logger log;
    ig_fallback *fallback;
    /* Set by ig_open_plan: */
    ig_arena opened;
    ig_model *model;
    ig_plan *plan;
    const ig_plan_image *general; /* the plan's, or NULL */
    bool is_measured; /* the error in the settings is that of this plan, on this device */
    ig_ports inputs, outputs;
    ig_layer *layers; /* one for each step */
    IG_LIST(ig_property) properties;
};

/* Completes an engine from one of its image's plans, which has been verified. It replaces any that
 * was open. */
ig_status ig_open_plan(ig_engine *engine, const ig_plan_image *image, const ig_backend *built_for);
/* Adds what calibration and the error budget found to the descriptions, once the plan is final. */
void ig_describe_accuracy(ig_engine *engine);
/* Fails for an engine on the CPU. */
ig_status ig_expect_device(const ig_engine *engine);
/* Any thread may call it. */
ig_status ig_fallback_plan(const ig_engine *engine, const ig_plan **plan);

#endif
