/* Building a plan from a model's source. */
#ifndef IG_BUILDER_BUILDER_H
#define IG_BUILDER_BUILDER_H

#include <ingot/tuning.h>

#include "backend/device.h"
#include "builder/timing_cache.h"
#include "passes/names.h"
#include "passes/passes.h"
#include "runtime/engine_file.h"
#include "runtime/settings.h"

typedef struct ig_progress {
    ig_progress_fn report; /* may be NULL */
    void *user;
} ig_progress;

typedef struct ig_build {
    ig_bytes source;
    const ig_blobs *source_blobs;
    /* The arena that maps the model's files, or NULL if the blobs are in memory that will not
     * change. A plan copies what it needs from a model's files, so that they may be rewritten. */
    const ig_arena *mapped_by;
    ig_settings settings;
    bool may_assume;
    bool is_trial; /* the bindings keep the model's types, and only lose what the settings' would */
    const ig_backend *backend;
    int threads;
    ig_logger log;
    ig_progress progress;
    ig_timing_cache *timings; /* may be NULL at level 0 */
    ig_timing_policy timing_policy;
    ig_bytes earlier_plan;        /* the skeleton of a plan whose choices to repeat; may be empty */
    ig_int8_layers *int8_outcome; /* if set, gets the candidates, which live with the graph */
} ig_build;

/* The plan lives in `arena`, and may borrow the source's blobs. If it is for a device and has a
 * guard, it comes with a general plan. */
ig_status ig_build_plan(const ig_build *build, ig_arena *arena, ig_plan_image *plan);

/* Only imports and rewrites, in `arena`, and leaves in `names` what each value holds. */
ig_status ig_draft_graph(const ig_build *build, ig_arena *arena, ig_names *names, ig_model **model);

/* Gives another plan the outputs of `g`, although other tensors may survive its rewrites. */
void ig_keep_outputs(ig_arena *arena, const ig_graph *g, ig_build *build);
/* Turns the build that made `g` into that of its general plan. */
void ig_generalize_build(ig_arena *arena, const ig_graph *g, ig_build *build);

/* ---- The stages ---- */

/* The nodes of a graph and of all its subgraphs. */
typedef IG_LIST(ig_node *) ig_nodes;

/* Fails if the user cancels. */
ig_status ig_report_progress(const ig_build *build, const char *phase, size_t done, size_t total);
/* For a dynamic dimension with no shape from the user: a batch of one, of texts, images or volumes.
 */
int64_t ig_usual_size(int rank, int axis);
/* Checks the settings' shapes against the inputs. */
ig_status ig_check_profiles(const ig_settings *settings, const ig_graph *g);
/* Makes some of those shapes the symbols' estimates. */
void ig_estimate_inputs(const ig_settings *settings, int profile, ig_shape_role role,
                        const ig_graph *g);
/* Lets the passes write 8-bit layers, if the back end has tactics for them. */
void ig_offer_costs(const ig_build *build, ig_pass_options *options);
/* Puts what was assumed at the head of the graph. False if the inputs' shapes cannot tell it. */
bool ig_add_guard(ig_graph *g);
/* For a device: keeps on the host the nodes that only work out sizes, by setting their `tactic`. */
void ig_mark_shape_work(ig_graph *g);
/* Gives each node the tactic that it had in the earlier plan, if that still fits. */
ig_status ig_repeat_choices(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes);
/* Sets each other node's `tactic` and `threads`. */
ig_status ig_choose_for_profiles(const ig_build *build, ig_arena *scratch, const ig_graph *g,
                                 const ig_nodes *nodes);
/* The same for the present estimates alone, leaving out what ig_find_hungry_tactics found. */
ig_status ig_choose_tactics(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes,
                            const ig_map *hungry);
/* The tactics that need more than the workspace; and for one of those, how much, or else 0. */
const ig_map *ig_find_hungry_tactics(const ig_build *build, ig_arena *arena, const ig_graph *g,
                                     const ig_nodes *nodes);
size_t ig_excess_scratch(const ig_map *hungry, const ig_node *node, const ig_tactic *tactic);
/* Says once which layers the workspace has left without a tactic. */
void ig_report_starved_layers(const ig_build *build, const ig_map *hungry, const ig_nodes *nodes);
/* As the timing cache knows it. */
const char *ig_machine_name(ig_arena *arena, const ig_backend *backend);
/* What a tactic's `cost` takes as its threads. */
int ig_units_of(const ig_build *build);
/* For a device: warns if bfloat16 is asked for, or is in the model, and gains nothing there. */
void ig_note_slow_types(const ig_build *build, const ig_nodes *nodes);
/* For a device: gives each value its place, adds the copies, and warns of layers left on the host.
 */
void ig_place_values(const ig_build *build, ig_graph *g, const ig_nodes *nodes);
/* For a device: sets each node's `code`, in `arena`, and its `entry`. `known` has the
 * ig_compiled of each source that needs no compiling, and gains the others. */
ig_status ig_compile_layers(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes,
                            ig_map *known, ig_arena *arena);
/* Sets each node's `packed`, in `arena`, and drops the data of weights that nothing else reads. */
ig_status ig_pack_weights(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes,
                          ig_arena *arena);

/* Sets plan->general to a copy, in `arena`, that shares the blobs which `plan` has too. */
void ig_attach_general_plan(ig_arena *arena, ig_arena *scratch, const ig_plan_image *general,
                            ig_plan_image *plan);

/* Whether a device could hold all of the node's values. */
bool ig_suits_device(const ig_node *node);
/* Whether a device's tactic takes this input, which is there, from the host or not at all. */
bool ig_reads_on_host(const ig_tactic *tactic, const ig_node *node, int input);

typedef struct ig_kernels {
    const ig_node *node;
    const ig_tactic *tactic;
    const ig_compiled *compiled; /* stays NULL for a tactic with no source */
} ig_kernels;

/* Compiles them all at once, into modules in `arena`. */
ig_status ig_compile_kernels(const ig_build *build, ig_arena *scratch, ig_kernels *kernels,
                             size_t count, ig_arena *arena);

/* Padded as for a call, aligned, and NULL where an input is no constant. */
const ig_tensor **ig_constant_inputs(ig_arena *arena, const ig_node *node);
/* Equal for nodes that a tactic cannot tell apart: with `weights`, by what they hold, and
 * otherwise by their types and estimated shapes, in a form that holds in any process. */
ig_bytes ig_layer_signature(ig_arena *arena, const ig_node *node, bool weights);

#endif
