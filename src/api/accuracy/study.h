/* What the steps of an accurate build share.
 *
 * A float32 twin on the CPU sees each sample once. Most are then forgotten, but for what they add
 * to the watches; a few are held out, with the twin's answers, and all trials are judged on those.
 */
#ifndef IG_API_ACCURACY_STUDY_H
#define IG_API_ACCURACY_STUDY_H

#include "api/accuracy/accuracy.h"
#include "api/accuracy/gauge.h"
#include "api/accuracy/histogram.h"
#include "api/accuracy/survey.h"
#include "api/sample.h"
#include "builder/types.h"

/* While calibrating, one sample in so many may be held out. */
enum { IG_HELD_OUT_SHARE = 4 };

/* A float32 tensor of the model whose values matter. */
typedef struct ig_watch {
    const char *tensor;
    size_t output;           /* of the float32 twin */
    float low, high;         /* over all samples */
    ig_name_list as_half;    /* the nodes that would write or read it as float16 */
    ig_histogram *histogram; /* if it needs a range, over the samples that are not held out */
    int channel_axis;        /* as in ig_int8_layer, or 0 if no means are wanted */
    int64_t channels, rows;
    double *sums; /* of each channel, over that many rows */
    double noise; /* that its range is expected to cause */
} ig_watch;

typedef struct ig_example {
    ig_arena arena;
    const char *name;      /* for messages */
    ig_tensor_list inputs; /* NULL for one that is absent */
} ig_example;

typedef struct ig_study {
    const ig_commission *commission;
    ig_engine *engine;
    ig_precision *precision; /* the engine's */
    ig_arena arena;
    ig_arena plain_arena, trial_arena; /* each holds one twin, while it is needed */
    ig_graph *graph;                   /* as imported, without its weights */
    ig_survey survey;
    ig_int8_layers int8_layers;
    ig_map slow_layers; /* the names of those that gain nothing from it on the CPU */
    bool calibrates;    /* it finds ranges from the samples */
    double budget;      /* INFINITY if there is none */

    IG_LIST(ig_watch *) watches;
    ig_map watches_by_tensor;
    size_t sample_count, unseen_count; /* the latter by calibration */
    IG_LIST(ig_example *) held_out;
    ig_gauge **gauges; /* one for each probe */
    size_t trial_count;
} ig_study;

/* ---- examples.c ---- */

/* The user's samples, or else generated ones. Starts with just its study and float32 context. */
typedef struct ig_supply {
    ig_study *study;
    ig_context *context;
    ig_sample generated;
    size_t generated_count;
} ig_supply;

/* Fills in an empty example, unless there are no more. */
ig_status ig_next_example(ig_supply *supply, ig_example *example, bool *found);
ig_status ig_open_context(const ig_study *s, ig_arena *arena, const ig_engine *engine,
                          ig_context **context);
ig_status ig_run_example(const ig_study *s, ig_context *context, const ig_example *example);

/* ---- observe.c ---- */

/* NULL unless the main graph has a float32 tensor of that name. */
ig_watch *ig_watch_tensor(ig_study *s, const char *tensor);
/* Runs all samples in float32, and sets up the gauges if any are held out. */
ig_status ig_observe(ig_study *s);

/* ---- overflow.c ---- */

/* Watches the tensors that a GPU's plan would keep as float16. */
ig_status ig_watch_halves(ig_study *s);
/* Keeps wide the nodes around those that float16 cannot hold. */
void ig_prevent_overflow(ig_study *s);

/* ---- calibrate.c ---- */

/* Reads the cache, or else watches the tensors that need ranges. */
ig_status ig_plan_calibration(ig_study *s);
/* Sets the engine's ranges, and writes the cache. */
ig_status ig_calibrate(ig_study *s);

/* ---- trial.c ---- */

/* A layer of a plan that works in a narrower type than the model has it. */
typedef struct ig_narrow_layer {
    ig_name_list nodes;
    double noise; /* a guess; 0 if there is none */
} ig_narrow_layer;

typedef IG_LIST(ig_narrow_layer) ig_narrow_layers;

typedef struct ig_judgement {
    double error;        /* the worst */
    const char *subject; /* where that is: "output 'y' in its range" */
    double *errors;      /* by output */
    ig_narrow_layers halves, bytes;
} ig_judgement;

/* The engine's build, as a twin's: at level 0, and with no tensor marked but the probes. */
ig_build ig_twin_build(const ig_study *s, ig_arena *arena);
/* Gives it the engine's level and timing cache. */
void ig_tune_twin(const ig_study *s, ig_build *build);
/* Whether it only converts or steers, under the name of a layer that it serves. */
bool ig_is_clerical(const ig_node *node);
/* Maps each output's name to its port. */
ig_map ig_outputs_by_name(ig_arena *arena, const ig_engine *engine);
/* The engine has the model's input types, and every probe among its outputs. */
ig_status ig_judge_engine(ig_study *s, const ig_engine *engine, ig_judgement *verdict);

/* How a trial differs from the engine as its settings stand. */
typedef struct ig_variation {
    bool tuned; /* at the engine's optimization level */
    bool without_int8;
    const ig_narrow_layers *layers; /* those marked in `wide` may not use `types` */
    const bool *wide;
    ig_dtypes types;
} ig_variation;

ig_status ig_hold_trial(ig_study *s, ig_variation variation, ig_judgement *verdict);

/* ---- demands.c ---- */

/* Each warns of the types that were asked for in vain, or with strict types fails. The first looks
 * for the nodes in the model, and the second at the engine's plan. */
ig_status ig_check_demanded_names(ig_study *s);
ig_status ig_check_demands(ig_study *s);

/* ---- speed.c ---- */

/* Keeps out of INT8 the layers that are estimated to gain nothing from it on the CPU, as the
 * settings stand; and if it `may_time`, those that the level or the timing cache finds so. */
ig_status ig_drop_slow_layers(ig_study *s, bool may_time);

/* ---- budget.c ---- */

/* Has the plan made, widening layers until it keeps within the budget, and stores its error. */
ig_status ig_keep_budget(ig_study *s);

enum { IG_FEW_NAMES = 8 };

/* "'a', 'b' and 3 more", with no name twice. */
const char *ig_list_names(ig_arena *arena, const ig_name_list *names, size_t most);
void ig_ban_nodes(ig_arena *arena, ig_policy *policy, const ig_name_list *nodes, ig_dtypes types);

#endif
