/* `ingot inspect`. The facts are gathered as JSON, which is also what the text is printed from. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/inspect.h"

static json_t *counts_json(const ig_counts *counts) {
    json_t *object = json_object();
    for (size_t i = 0; i < counts->count; i++) {
        json_t *name = ig_json_text(counts->items[i]->name);
        if (name)
            json_object_set_new(object, json_string_value(name),
                                json_integer(counts->items[i]->count));
        json_decref(name);
    }
    return object;
}

static json_t *port_json(const void *ports, size_t index) {
    const ig_named_type *port = (const ig_named_type *)ports + index;
    return json_pack("{so so}", "name", ig_json_text(port->name), "type", ig_json_text(port->type));
}

static json_t *plan_json(const void *plans, size_t index) {
    const ig_plan_summary *plan = (const ig_plan_summary *)plans + index;
    return json_pack("{so so sI sI}", "target", ig_json_text(plan->target), "release",
                     ig_json_text(plan->release), "layers", (json_int_t)plan->layers, "bytes",
                     (json_int_t)plan->bytes);
}

/* One that is not known is negative. */
static json_t *amount_json(double number) {
    return number >= 0 ? ig_json_finite(number) : json_null();
}

static json_t *error_json(const void *errors, size_t index) {
    const ig_error_summary *e = (const ig_error_summary *)errors + index;
    return json_pack("{so so}", "output", ig_json_text(e->output), "error", amount_json(e->error));
}

json_t *ig_measured_error_json(const ig_contents *c) {
    if (!c->errors.count) return json_null();
    return json_pack("{so sb so}", "budget", amount_json(c->error_budget), "on_generated_inputs",
                     c->on_generated_inputs, "outputs",
                     ig_json_array(c->errors.items, c->errors.count, error_json));
}

static json_t *text_json(const void *texts, size_t index) {
    return ig_json_text(((const char *const *)texts)[index]);
}

static json_t *contents_json(const ig_contents *c) {
    return json_pack(
        "{ss so so so so so so sI so so so so ss?}", "kind", ig_kind_of_file(c), "producer",
        ig_json_text(c->producer), "opsets", counts_json(&c->opsets), "inputs",
        ig_json_array(c->inputs.items, c->inputs.count, port_json), "outputs",
        ig_json_array(c->outputs.items, c->outputs.count, port_json), "operators",
        counts_json(&c->operators), "weights", counts_json(&c->weights), "weight_bytes",
        (json_int_t)c->weight_bytes, "missing_data",
        ig_json_array((const void *)c->missing_data.items, c->missing_data.count, text_json),
        "gflop", amount_json(c->operations / 1e9), "plans",
        ig_json_array(c->plans.items, c->plans.count, plan_json), "measured_error",
        ig_measured_error_json(c), "warning", c->warning);
}

static json_t *fast_types_json(const ig_device_summary *device) {
    return ig_json_array((const void *)device->fast_types.items, device->fast_types.count,
                         text_json);
}

static json_t *gpu_json(const void *gpus, size_t index) {
    const ig_device_summary *gpu = (const ig_device_summary *)gpus + index;
    return json_pack("{so ss sI sI so so}", "name", ig_json_text(gpu->name), "target", gpu->target,
                     "multiprocessors", (json_int_t)gpu->units, "memory", (json_int_t)gpu->memory,
                     "fast_precisions", fast_types_json(gpu), "obstacle",
                     gpu->obstacle ? ig_json_text(gpu->obstacle) : json_null());
}

static json_t *system_json(const ig_system *system) {
    const ig_device_summary *cpu = &system->cpu;
    return json_pack("{ss s{so ss sI so} so so}", "ingot", ig_version(), "cpu", "name",
                     ig_json_text(cpu->name), "target", cpu->target, "threads",
                     (json_int_t)cpu->units, "fast_precisions", fast_types_json(cpu), "driver",
                     ig_json_text(system->driver), "gpus",
                     ig_json_array(system->gpus.items, system->gpus.count, gpu_json));
}

/* ---- As text ---- */

static bool says_nothing(const json_t *value) {
    return json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

static const char *one_line(ig_arena *arena, json_t *value) {
    const char *line = "", *key;
    size_t index;
    json_t *item;
    if (json_is_string(value)) return json_string_value(value);
    if (json_is_boolean(value)) return json_is_true(value) ? "yes" : "no";
    if (json_is_integer(value))
        return ig_format(arena, "%lld", (long long)json_integer_value(value));
    if (json_is_real(value)) return ig_format(arena, "%.4g", json_real_value(value));
    json_array_foreach(value, index, item) line =
        ig_format(arena, "%s%s%s", line, index ? ", " : "", one_line(arena, item));
    json_object_foreach(value, key, item) if (!says_nothing(item)) line =
        ig_format(arena, "%s%s%s: %s", line, *line ? "; " : "", key, one_line(arena, item));
    return line;
}

static void print_facts(ig_arena *arena, json_t *facts) {
    const char *key, *inner;
    size_t index;
    json_t *value, *item;
    json_object_foreach(facts, key, value) {
        if (says_nothing(value)) continue;
        bool is_nested = json_is_array(value) || json_is_object(value);
        ig_info("%s: %s", key, is_nested ? "" : one_line(arena, value));
        json_array_foreach(value, index, item) ig_info("    %s", one_line(arena, item));
        json_object_foreach(value, inner, item) ig_info("    %s: %s", inner, one_line(arena, item));
    }
}

ig_status ig_inspect(ig_arena *arena, const ig_settings *settings) {
    if (settings->paths.count != !settings->system)
        return ig_fail(IG_BAD_ARGUMENT, "'ingot inspect' takes one model or engine, or --system");
    ig_contents contents;
    ig_system system;
    IG_TRY(settings->system ? ig_inspect_system(arena, &system)
                            : ig_inspect_file(arena, settings->paths.items[0], &contents));
    json_t *facts = settings->system ? system_json(&system) : contents_json(&contents);
    if (settings->json || !facts) return ig_print_json(facts);
    print_facts(arena, facts);
    json_decref(facts);
    return IG_OK;
}
