/* Narrowing the element types that an old TensorRT lacks: float64, int64 and bool. */
#include "tools/simplify/document.h"

#include <float.h>
#include <math.h>

static const ig_tensor *converted(ig_document *d, const ig_tensor *from, ig_dtype dtype) {
    ig_tensor *to = ig_new_tensor(d->arena, dtype, from->rank, from->dim);
    for (int64_t i = 0; i < ig_count(from); i++) {
        if (ig_is_float(dtype))
            ig_put(to, i, ig_get(from, i));
        else
            ig_put_int(to, i, ig_max(INT32_MIN, ig_min(ig_get_int(from, i), INT32_MAX)));
    }
    return to;
}

/* ---- float64 ---- */

static bool fits_float32(const ig_tensor *t) {
    for (int64_t i = 0; t->dtype == IG_FLOAT64 && i < ig_count(t); i++) {
        double size = fabs(ig_get(t, i));
        if (isfinite(size) && size != 0 && (size > FLT_MAX || size < FLT_MIN)) return false;
    }
    return true;
}

static bool is_float64(const ig_doc_value *value) {
    return ig_doc_type(value).dtype == IG_FLOAT64;
}

static void narrow_ports(ig_doc_ports *ports) {
    for (ig_doc_port *port = ports->items; port < ports->items + ports->count; port++) {
        ig_type declared;
        if (!ig_read_type(port->type, NULL, &declared) || declared.dtype != IG_FLOAT64) continue;
        port->new_type = declared;
        port->new_type.dtype = IG_FLOAT32;
    }
}

static bool narrow_node(ig_document *d, ig_doc_node *node) {
    static const char *const type_attributes[] = {"to", "dtype", "output_datatype"};
    for (size_t i = 0; i < IG_COUNT_OF(type_attributes); i++) {
        if (ig_doc_attribute_of(d, node, type_attributes[i], IG_ATTR_INT).i != IG_FLOAT64) continue;
        ig_doc_set_attribute(d, node, (ig_attr)IG_INT(type_attributes[i], IG_FLOAT32));
        ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "it gives float64", "it gives float32");
    }
    ig_attr value = ig_doc_attribute_of(d, node, "value", IG_ATTR_TENSOR);
    if (value.name && value.tensor->dtype == IG_FLOAT64) {
        value.tensor = converted(d, value.tensor, IG_FLOAT32);
        ig_doc_set_attribute(d, node, value);
    }
    for (size_t i = 0; i < node->attributes.count; i++) {
        ig_doc_graph *body = node->attributes.items[i].graph;
        if (body) narrow_ports(&body->inputs);
        if (body) narrow_ports(&body->outputs);
    }
    return true;
}

/* A model whose inputs or outputs are float64 is meant to compute in it. */
static bool may_narrow_float64(const ig_document *d) {
    for (size_t i = 0; i < d->graph->inputs.count; i++)
        if (is_float64(d->graph->inputs.items[i].value)) return false;
    for (size_t i = 0; i < d->graph->outputs.count; i++)
        if (is_float64(d->graph->outputs.items[i].value)) return false;
    for (size_t i = 0; i < d->values.count; i++) {
        const ig_doc_value *value = d->values.items[i];
        if (value->readers && value->constant && !fits_float32(value->constant)) return false;
    }
    return true;
}

void ig_narrow_float64(ig_document *d) {
    if (!may_narrow_float64(d)) return;
    for (size_t i = 0; i < d->values.count; i++) {
        ig_doc_value *value = d->values.items[i];
        if (!value->readers || !value->constant || !is_float64(value)) continue;
        value->constant = converted(d, value->constant, IG_FLOAT32);
        ig_doc_report(d, IG_REWRITTEN, value->name, "the weight is float64", "it becomes float32");
    }
    ig_sweep(d, narrow_node);
}

/* ---- int64 and bool ---- */

bool ig_fits_int32(const ig_tensor *t) {
    for (int64_t i = 0; t->dtype == IG_INT64 && i < ig_count(t); i++)
        if (ig_get_int(t, i) < INT32_MIN || ig_get_int(t, i) > INT32_MAX) return false;
    return true;
}

static void convert_input(ig_document *d, ig_doc_node *node, size_t input, ig_dtype dtype) {
    const ig_doc_value *old = node->in.items[input];
    ig_doc_set_input(d, node, input, ig_doc_constant(d, old, converted(d, old->constant, dtype)));
}

/* TensorRT has no tensor so long that clamping a bound would show. All four share one type. */
static void narrow_slice(ig_document *d, ig_doc_node *node) {
    bool all_constant = true, clamped = false;
    for (size_t i = 1; i < node->in.count; i++)
        all_constant &= !node->in.items[i] || node->in.items[i]->constant;
    for (size_t i = 1; i < node->in.count; i++) {
        const ig_tensor *bounds = ig_doc_constant_input(node, i);
        if (!bounds || bounds->dtype != IG_INT64) continue;
        clamped |= !ig_fits_int32(bounds);
        convert_input(d, node, i, all_constant ? IG_INT32 : IG_INT64);
    }
    if (clamped)
        ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "Slice has a bound beyond int32",
                      "it is clamped");
}

static void clamp_old_slice(ig_document *d, ig_doc_node *node) {
    ig_attr ends = ig_doc_attribute_of(d, node, "ends", IG_ATTR_INTS);
    int64_t *clamped = IG_NEW(d->arena, int64_t, ends.ints.count);
    for (size_t i = 0; i < ends.ints.count; i++)
        clamped[i] = ig_max(INT32_MIN, ig_min(ends.ints.items[i], INT32_MAX));
    ends.ints.items = clamped;
    if (ends.name) ig_doc_set_attribute(d, node, ends);
}

static bool narrow_inputs(ig_document *d, ig_doc_node *node) {
    const ig_tensor *indices = ig_doc_constant_input(node, 1);
    if (ig_doc_is(node, "Slice")) (d->opset < 10 ? clamp_old_slice : narrow_slice)(d, node);
    if ((ig_doc_is(node, "Gather") || ig_doc_is(node, "GatherElements") ||
         ig_doc_is(node, "ScatterElements")) &&
        indices && indices->dtype == IG_INT64 && ig_fits_int32(indices))
        convert_input(d, node, 1, IG_INT32);
    for (size_t i = 0; i < node->in.count; i++) {
        const ig_tensor *flags = ig_doc_constant_input(node, i);
        if (d->tensorrt > 7 || !flags || flags->dtype != IG_BOOL) continue;
        ig_doc_report(d, IG_REWRITTEN, node->in.items[i]->name, "the weight is bool",
                      "it becomes int32, and is cast");
        convert_input(d, node, i, IG_INT32);
        if (!ig_doc_is(node, "Cast"))
            node->in.items[i] = ig_doc_cast(d, node->in.items[i], IG_BOOL);
    }
    return true;
}

void ig_narrow_weights(ig_document *d) {
    ig_sweep(d, narrow_inputs);
}
