/* Plugins' operators, as rows like any other. */
#include "ops/plugins.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "ops/registry.h"

_Static_assert((int)IG_PLUGIN_MAX_RANK == (int)IG_MAX_RANK, "a plugin must hold any tensor");

typedef struct plugin_row {
    ig_op op;
    const ig_plugin_operator *plugin;
    struct plugin_row *next;
    ig_attr schema[];
} plugin_row;

static _Atomic(plugin_row *) registered;

/* ---- Calling ---- */

static ig_plugin_attribute attribute_value(const ig_node *node, const ig_plugin_attribute *wanted) {
    ig_plugin_attribute value = {wanted->name, .kind = wanted->kind};
    const ig_attr *attr = ig_find_attr(node, wanted->name);
    if (!attr) return value;
    value.count = attr->kind == IG_ATTR_INTS     ? attr->ints.count
                  : attr->kind == IG_ATTR_FLOATS ? attr->floats.count
                                                 : 1;
    switch (attr->kind) {
    case IG_ATTR_INT: value.ints = &attr->i; break;
    case IG_ATTR_INTS: value.ints = attr->ints.items; break;
    case IG_ATTR_FLOAT: value.floats = &attr->f; break;
    case IG_ATTR_FLOATS: value.floats = attr->floats.items; break;
    default: value.string = attr->s;
    }
    return value;
}

static size_t count_attributes(const ig_plugin_operator *plugin) {
    size_t count = 0;
    while (plugin->attributes && plugin->attributes[count].name) count++;
    return count;
}

ig_plugin_call *ig_new_plugin_call(ig_arena *arena, const ig_node *node) {
    const ig_plugin_operator *plugin = ((const plugin_row *)node->op)->plugin;
    size_t count = count_attributes(plugin);
    ig_plugin_attribute *values = IG_NEW(arena, ig_plugin_attribute, count + 1);
    for (size_t i = 0; i < count; i++) values[i] = attribute_value(node, &plugin->attributes[i]);
    ig_plugin_call call = {.input_count = (size_t)node->in_count,
                           .output_count = (size_t)node->out_count,
                           .inputs = IG_NEW(arena, ig_plugin_tensor, node->in_count),
                           .outputs = IG_NEW(arena, ig_plugin_tensor, node->out_count),
                           .attributes = values,
                           .user = plugin->user};
    return ig_duplicate(arena, &call, sizeof call);
}

static void bind(ig_plugin_tensor *to, const ig_tensor *from) {
    *to = (ig_plugin_tensor){.dtype = IG_UNDEFINED};
    if (!from) return;
    *to = (ig_plugin_tensor){from->dtype, from->rank, .data = from->data};
    memcpy(to->dims, from->dim, sizeof to->dims);
}

ig_status ig_call_plugin(ig_plugin_fn function, const ig_plugin_call *call,
                         const ig_tensor *const *in, ig_tensor *const *out) {
    for (size_t i = 0; i < call->input_count; i++)
        bind((ig_plugin_tensor *)&call->inputs[i], in[i]);
    for (size_t i = 0; i < call->output_count; i++) bind(&call->outputs[i], out[i]);
    const char *problem = function(call);
    return problem ? ig_fail(IG_BAD_ARGUMENT, "%s", problem) : IG_OK;
}

static ig_status plugin_reference(const ig_call *c) {
    const ig_plugin_operator *plugin = ((const plugin_row *)c->node->op)->plugin;
    return ig_call_plugin(plugin->run, ig_new_plugin_call(c->scratch, c->node), c->in, c->out);
}

const ig_plugin_operator *ig_plugin_of(const ig_op *op) {
    return op->reference == plugin_reference ? ((const plugin_row *)op)->plugin : NULL;
}

/* ---- Shapes ---- */

/* Returns whether all its dimensions are known. */
static bool show_type(ig_plugin_tensor *to, const ig_type *type) {
    *to = (ig_plugin_tensor){type->dtype, .rank = type->rank};
    for (int i = 0; i < type->rank; i++)
        to->dims[i] = ig_dim_is_const(type->dim[i]) ? type->dim[i].value : -1;
    return ig_type_is_static(type, NULL);
}

static ig_status read_type(const ig_plugin_tensor *from, bool all_known, ig_type *type) {
    if (!ig_dtype_bits(from->dtype) || from->dtype == IG_STRING || from->rank < 0 ||
        from->rank > IG_MAX_RANK)
        return IG_INVALID("its plugin gave an output no valid element type or rank");
    ig_dim dims[IG_MAX_RANK];
    for (int i = 0; i < from->rank; i++) {
        if (from->dims[i] < 0 && all_known)
            return IG_INVALID("its plugin gave an output a negative dimension");
        dims[i] = from->dims[i] < 0 ? IG_DIM_UNKNOWN : ig_dim_of(from->dims[i]);
    }
    *type = ig_tensor_type(from->dtype, from->rank, dims);
    return IG_OK;
}

static ig_status plugin_shape(const ig_shape_call *s) {
    const ig_plugin_operator *plugin = ((const plugin_row *)s->node->op)->plugin;
    if (!plugin->shape) {
        if (!s->in_count || !s->in[0]) return IG_INVALID("it has no first input");
        for (int i = 0; i < s->out_count; i++) s->out[i].type = s->in[0]->type;
        return IG_OK;
    }
    ig_plugin_call *call = ig_new_plugin_call(s->arena, s->node);
    bool all_known = true;
    for (int i = 0; i < s->in_count; i++)
        if (s->in[i]) all_known &= show_type((ig_plugin_tensor *)&call->inputs[i], &s->in[i]->type);
    const char *problem = plugin->shape(call);
    if (problem) return IG_INVALID("%s", problem);
    for (int i = 0; i < s->out_count; i++)
        IG_TRY(read_type(&call->outputs[i], all_known, &s->out[i].type));
    return IG_OK;
}

/* ---- Registering ---- */

const ig_op *ig_find_plugin_op(const char *domain, const char *name) {
    for (const plugin_row *row = atomic_load(&registered); row; row = row->next)
        if (ig_op_is(&row->op, domain, name)) return &row->op;
    return NULL;
}

static ig_status check_operator(const ig_plugin_operator *plugin) {
    if (!plugin || plugin->version != IG_PLUGIN_VERSION)
        return ig_fail(IG_BAD_ARGUMENT, "the operator's version is %d, expected %d",
                       plugin ? plugin->version : 0, IG_PLUGIN_VERSION);
    if (!plugin->name || !plugin->run)
        return ig_fail(IG_BAD_ARGUMENT, "an operator needs a name and a `run` function");
    for (const ig_plugin_attribute *a = plugin->attributes; a && a->name; a++)
        if (a->kind < IG_INT_ATTRIBUTE || a->kind > IG_FLOATS_ATTRIBUTE)
            return ig_fail(IG_BAD_ARGUMENT, "attribute '%s' of %s has no valid kind", a->name,
                           plugin->name);
    return IG_OK;
}

ig_status ig_register_operator(const ig_plugin_operator *op) {
    static const ig_attr_kind kinds[] = {[IG_INT_ATTRIBUTE] = IG_ATTR_INT,
                                         [IG_FLOAT_ATTRIBUTE] = IG_ATTR_FLOAT,
                                         [IG_STRING_ATTRIBUTE] = IG_ATTR_STRING,
                                         [IG_INTS_ATTRIBUTE] = IG_ATTR_INTS,
                                         [IG_FLOATS_ATTRIBUTE] = IG_ATTR_FLOATS};
    IG_TRY(check_operator(op));
    const char *domain = op->domain && *op->domain ? op->domain : NULL;
    const ig_op *known = ig_find_op(domain, op->name);
    if (known && ig_plugin_of(known) == op) return IG_OK;
    if (known) return ig_fail(IG_BAD_ARGUMENT, "there is already an operator %s", op->name);
    size_t count = count_attributes(op);
    plugin_row *row = calloc(1, sizeof *row + (count + 1) * sizeof(ig_attr));
    if (!row) return ig_no_memory();
    for (size_t i = 0; i < count; i++)
        row->schema[i] = (ig_attr){op->attributes[i].name, .kind = kinds[op->attributes[i].kind]};
    row->plugin = op;
    row->op = (ig_op){.name = op->name,
                      .domain = domain,
                      .inputs = "t*",
                      .min_outputs = 1,
                      .max_outputs = IG_VARIADIC,
                      .attrs = row->schema,
                      .flags = IG_OP_NEVER_FOLD,
                      .shape = plugin_shape,
                      .reference = plugin_reference};
    row->next = atomic_load(&registered);
    while (!atomic_compare_exchange_weak(&registered, &row->next, row)) continue;
    return IG_OK;
}

ig_status ig_load_plugin(const char *path) {
    static const ig_symbol entry = {"ig_plugin_operator_at", 0};
    if (!path || !*path) return ig_fail(IG_BAD_ARGUMENT, "no plugin's path was given");
    void *library;
    const ig_plugin_operator *(*operator_at)(size_t);
    IG_TRY(ig_recode(ig_open_library(path, &library), IG_UNSUPPORTED, IG_IO_ERROR));
    if (ig_bind_symbols(library, &entry, 1, (void *)&operator_at))
        return ig_fail(IG_UNSUPPORTED, "%s is not an ingot plugin: it does not define %s", path,
                       entry.name);
    for (size_t i = 0; operator_at(i); i++)
        IG_TRY(ig_where(ig_register_operator(operator_at(i)), "%s", path));
    return IG_OK;
}
