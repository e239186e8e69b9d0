/* Serving TensorRT 7 and 8: rewriting the traits that their users report, and naming those that
 * remain. */
#include "tools/simplify/document.h"

#include <float.h>

static bool has_huge_trip_count(const ig_doc_node *node) {
    const ig_tensor *trips = ig_doc_is(node, "Loop") ? ig_doc_constant_input(node, 0) : NULL;
    return trips && ig_count(trips) == 1 && ig_get_int(trips, 0) >= INT32_MAX;
}

static bool bound_loop(ig_document *d, ig_doc_node *node) {
    if (!has_huge_trip_count(node) && !(ig_doc_is(node, "Loop") && !ig_doc_input(node, 0)))
        return true;
    const ig_doc_value *result = node->out.items[0];
    const ig_node *loop = result && result->known ? result->known->producer : NULL;
    int64_t trips = ig_is_op(loop, "Loop") ? ig_count_trips(loop) : -1;
    if (trips < 0) return true;
    ig_tensor *count = ig_new_tensor(d->arena, IG_INT64, 0, NULL);
    ig_put_int(count, 0, trips);
    ig_doc_set_input(d, node, 0, ig_doc_constant(d, result, count));
    ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "Loop has a huge trip count, or none",
                  ig_format(d->arena, "it gets the real one, %lld", (long long)trips));
    return true;
}

static bool fill_omitted_inputs(ig_document *d, ig_doc_node *node) {
    enum { CLIP_MIN = 1, SLICE_STARTS = 1, SLICE_AXES = 3 };
    while (node->in.count && !node->in.items[node->in.count - 1] && !ig_doc_is(node, "Loop"))
        node->in.count--;
    if (ig_doc_is(node, "Clip") && node->in.count > CLIP_MIN && !node->in.items[CLIP_MIN] &&
        ig_doc_type(node->in.items[0]).dtype == IG_FLOAT32) {
        ig_tensor *least = ig_new_tensor(d->arena, IG_FLOAT32, 0, NULL);
        ig_put(least, 0, -FLT_MAX);
        node->in.items[CLIP_MIN] = ig_doc_constant(d, node->in.items[0], least);
    } else if (ig_doc_is(node, "Slice") && node->in.count > SLICE_AXES &&
               !node->in.items[SLICE_AXES] && node->in.items[SLICE_STARTS]->constant) {
        ig_tensor *axes = ig_clone_tensor(d->arena, node->in.items[SLICE_STARTS]->constant);
        for (int64_t i = 0; i < ig_count(axes); i++) ig_put_int(axes, i, i);
        node->in.items[SLICE_AXES] = ig_doc_constant(d, node->in.items[0], axes);
    } else {
        return true;
    }
    ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "an optional input is left out",
                  "it gets its default");
    return true;
}

/* Its axes are an attribute before opset 13. */
static bool count_axes_from_start(ig_document *d, ig_doc_node *node) {
    if (!ig_doc_is(node, "Unsqueeze")) return true;
    ig_attr attr = ig_doc_attribute_of(d, node, "axes", IG_ATTR_INTS);
    const ig_tensor *input = ig_doc_constant_input(node, 1);
    int64_t count = input ? ig_count(input) : (int64_t)attr.ints.count, axes[IG_MAX_RANK];
    int rank = ig_doc_type(node->out.items[0]).rank;
    if (rank < count) return true;
    bool has_negative = false;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = input ? ig_get_int(input, i) : attr.ints.items[i];
        has_negative |= axis < 0;
        axes[i] = ig_axis(axis, rank);
    }
    if (!has_negative) return true;
    attr.ints.items = axes;
    if (input)
        ig_doc_set_input(d, node, 1, ig_doc_ints(d, node->in.items[1], IG_INT64, axes, count));
    else
        ig_doc_set_attribute(d, node, attr);
    ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "Unsqueeze has a negative axis",
                  "it counts from the start");
    return true;
}

/* ---- What remains ---- */

/* The commoner of the operators that the parser of TensorRT 7.2 has no importer for. */
static bool is_unknown_to_7(const ig_doc_node *node) {
    static const char *const ops[] = {
        "Compress",          "Einsum",    "GatherND", "IsInf",    "IsNaN", "Mod",
        "NonMaxSuppression", "NonZero",   "OneHot",   "RoiAlign", "Round", "Scatter",
        "ScatterElements",   "ScatterND", "Sign",     "Xor"};
    for (size_t i = 0; i < IG_COUNT_OF(ops); i++)
        if (ig_doc_is(node, ops[i])) return true;
    return false;
}

static bool has_empty_input(const ig_doc_node *node) {
    for (size_t i = 0; i < node->in.count; i++) {
        const ig_tensor *tensor = ig_doc_constant_input(node, i);
        if (!node->in.items[i] || (tensor && !ig_count(tensor))) return true;
    }
    return false;
}

/* The trait, if the node is of a kind that the release cannot parse; else NULL. */
static const char *refusal_of(const ig_document *d, const ig_doc_node *node) {
    if (d->tensorrt > 7) return NULL;
    if (is_unknown_to_7(node)) return ig_format(d->arena, "TensorRT 7 has no %s", node->op);
    return ig_doc_is(node, "Pad") && node->in.count > 1 ? "Pad has its pads as an input" : NULL;
}

static bool report_node(ig_document *d, ig_doc_node *node) {
    if (has_huge_trip_count(node))
        ig_doc_report(d, IG_REMAINS, ig_doc_label(node), "Loop has a huge trip count",
                      "the real one could not be proved: export the loop with a bound");
    if (d->tensorrt > 7) return true;
    const char *refusal = refusal_of(d, node);
    if (refusal)
        ig_doc_report(d, IG_REMAINS, ig_doc_label(node), refusal,
                      ig_doc_is(node, "Pad")
                          ? "fix the input shapes with --shapes, or export at opset 10"
                          : "export the model without it, or supply a plugin");
    else if (has_empty_input(node))
        ig_doc_report(d, IG_REMAINS, ig_doc_label(node),
                      ig_format(d->arena, "%s has an empty input", node->op),
                      ig_doc_is(node, "Resize") ? "export it with scales, or as nearest or linear"
                                                : "export it with all its inputs");
    return true;
}

static void report_values(ig_document *d) {
    for (size_t i = 0; i < d->graph->inputs.count; i++) {
        const ig_doc_value *input = d->graph->inputs.items[i].value;
        ig_dtype dtype = ig_doc_type(input).dtype;
        if (dtype == IG_INT64 || dtype == IG_FLOAT64)
            ig_doc_report(d, IG_REMAINS, input->name,
                          ig_format(d->arena, "the input is %s", ig_dtype_name(dtype)),
                          "export the model with a 32-bit input, if its values allow");
    }
    for (size_t i = 0; i < d->values.count; i++) {
        const ig_doc_value *value = d->values.items[i];
        if (!value->readers || !value->constant) continue;
        if (!ig_fits_int32(value->constant))
            ig_doc_report(d, IG_REMAINS, value->name, "the weight holds values beyond int32",
                          "TensorRT 7 and 8 compute in 32 bits, so no form of it gives the right "
                          "answers there: run it with ingot");
        if (value->constant->dtype == IG_FLOAT64)
            ig_doc_report(d, IG_REMAINS, value->name, "the weight is float64",
                          "the model's inputs, outputs or values need it: export it in float32");
    }
}

/* ---- What folding removes ---- */

static void note_weight(ig_document *d, const char *name, const ig_tensor *weight) {
    if (weight && (weight->dtype == IG_FLOAT64 || (weight->dtype == IG_BOOL && d->tensorrt <= 7)))
        ig_doc_report(d, IG_REWRITTEN, name,
                      ig_format(d->arena, "the weight is %s", ig_dtype_name(weight->dtype)),
                      "it is folded away");
}

static bool note_node(ig_document *d, ig_doc_node *node) {
    const char *refusal = refusal_of(d, node);
    if (refusal) ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), refusal, "it is folded away");
    note_weight(d, ig_doc_label(node),
                ig_doc_attribute_of(d, node, "value", IG_ATTR_TENSOR).tensor);
    return true;
}

/* The original's traits, each described as if folding were to remove it. */
static ig_remarks find_traits(ig_document *d) {
    ig_remarks traits = {0}, *reported = d->remarks;
    d->remarks = &traits;
    for (size_t i = 0; i < d->values.count; i++)
        note_weight(d, d->values.items[i]->name, d->values.items[i]->constant);
    ig_sweep(d, note_node);
    d->remarks = reported;
    return traits;
}

/* A kind of trait that no rule has met is gone, and the user who met it must still hear of it. */
static void report_folded(ig_document *d, const ig_remarks *traits) {
    ig_map met = {0};
    for (size_t i = 0; i < d->remarks->count; i++)
        ig_map_set(d->arena, &met, d->remarks->items[i].text, d);
    for (size_t i = 0; i < traits->count; i++)
        if (!ig_map_find(&met, traits->items[i].text))
            IG_PUSH(d->arena, *d->remarks, traits->items[i]);
}

ig_status ig_serve_tensorrt(ig_document *d) {
    ig_remarks traits = find_traits(d);
    IG_TRY(ig_fold_document(d));
    ig_sweep(d, bound_loop);
    if (d->tensorrt <= 7) {
        ig_sweep(d, ig_absorb_pad);
        ig_sweep(d, ig_rewrite_pad);
        ig_sweep(d, ig_rewrite_resize);
        ig_sweep(d, fill_omitted_inputs);
        ig_sweep(d, count_axes_from_start);
    }
    ig_narrow_float64(d);
    IG_TRY(ig_fold_document(d));
    /* Folding would undo these. */
    ig_narrow_weights(d);
    ig_sweep(d, report_node);
    report_values(d);
    report_folded(d, &traits);
    return IG_OK;
}
