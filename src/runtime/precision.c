/* The precision settings inside an engine file. A field keeps its number for good. */
#include "runtime/precision.h"

#include <string.h>

#include "onnx/wire.h"

enum {
    ALLOWED = 1,
    DEMAND = 2,
    STRICT = 3,
    BAN = 4,
    MAX_ERROR = 5,
    INPUT_TYPE = 6,
    OUTPUT_TYPE = 7,
    MARKED = 8,
    MARKS_SURVIVORS = 9,
    RANGE = 10,
    DYNAMIC_PRODUCTS = 11,
    UNCALIBRATED = 12,
    MEASURED_TARGET = 13,
    MEASURED_ON_GENERATED = 14,
    MEASURED_BUDGET = 15,
    MEASURED_ERROR = 16,
    STUDIED_WEIGHTS = 17,
    STALE = 18,
    SLOW_ON_CPU = 19
};

/* The fields of a demand, a ban, a range or an error. */
enum { NAME = 1, TYPES = 2, OF_OUTPUT = 3, LOW = 4, HIGH = 5, MEANS = 6, ERROR = 7, AXIS = 8 };

ig_map ig_ranges_by_tensor(ig_arena *arena, const ig_tensor_ranges *ranges) {
    ig_map map = {0};
    for (size_t i = 0; i < ranges->count; i++)
        ig_map_set(arena, &map, ranges->items[i].tensor, &ranges->items[i]);
    return map;
}

/* ---- Writing ---- */

static void write_double(ig_writer *w, uint32_t number, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    ig_write_int(w, number, bits);
}

static size_t begin_named(ig_writer *w, uint32_t number, const char *name) {
    size_t begun = ig_begin_message(w, number);
    ig_write_text(w, NAME, name);
    return begun;
}

static void write_policy(ig_writer *w, const ig_policy *policy) {
    ig_write_int(w, ALLOWED, policy->allowed);
    ig_write_int(w, STRICT, policy->strict);
    for (size_t i = 0; i < policy->demands.count; i++) {
        const ig_demand *demand = &policy->demands.items[i];
        size_t begun = begin_named(w, DEMAND, demand->node);
        ig_write_int(w, TYPES, demand->dtype);
        ig_write_int(w, OF_OUTPUT, demand->of_output);
        ig_end_message(w, begun);
    }
    for (size_t i = 0; i < policy->bans.count; i++) {
        size_t begun = begin_named(w, BAN, policy->bans.items[i]->node);
        ig_write_int(w, TYPES, policy->bans.items[i]->types);
        ig_end_message(w, begun);
    }
}

static void write_range(ig_writer *w, const ig_tensor_range *range) {
    size_t begun = begin_named(w, RANGE, range->tensor);
    ig_write_float(w, LOW, range->low);
    ig_write_float(w, HIGH, range->high);
    ig_write_int(w, AXIS, range->axis);
    if (range->means.count)
        ig_write_bytes(w, MEANS,
                       (ig_bytes){range->means.items, range->means.count * sizeof(float)});
    ig_end_message(w, begun);
}

static void write_measurement(ig_writer *w, const ig_measurement *measured) {
    ig_write_text(w, MEASURED_TARGET, measured->target);
    ig_write_int(w, MEASURED_ON_GENERATED, measured->on_generated_inputs);
    write_double(w, MEASURED_BUDGET, measured->budget);
    for (size_t i = 0; i < measured->errors.count; i++) {
        size_t begun = begin_named(w, MEASURED_ERROR, measured->errors.items[i].output);
        write_double(w, ERROR, measured->errors.items[i].error);
        ig_end_message(w, begun);
    }
}

ig_bytes ig_encode_precision(ig_arena *arena, const ig_precision *p) {
    ig_writer w = {.arena = arena};
    write_policy(&w, &p->policy);
    write_double(&w, MAX_ERROR, p->max_error);
    for (size_t i = 0; i < p->input_types.count; i++)
        ig_write_int(&w, INPUT_TYPE, p->input_types.items[i]);
    for (size_t i = 0; i < p->output_types.count; i++)
        ig_write_int(&w, OUTPUT_TYPE, p->output_types.items[i]);
    for (size_t i = 0; i < p->marked.count; i++) ig_write_text(&w, MARKED, p->marked.items[i]);
    ig_write_int(&w, MARKS_SURVIVORS, p->marks_survivors);
    for (size_t i = 0; i < p->ranges.count; i++) write_range(&w, &p->ranges.items[i]);
    ig_write_int(&w, DYNAMIC_PRODUCTS, p->dynamic_products);
    ig_write_int(&w, UNCALIBRATED, p->uncalibrated);
    for (size_t i = 0; i < p->slow_on_cpu.count; i++)
        ig_write_text(&w, SLOW_ON_CPU, p->slow_on_cpu.items[i]);
    write_measurement(&w, &p->measured);
    ig_write_int(&w, STUDIED_WEIGHTS, (int64_t)p->studied_weights);
    ig_write_int(&w, STALE, p->is_stale);
    return ig_written(&w);
}

/* ---- Reading ---- */

static double double_of(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static ig_dtype dtype_of(int64_t number) {
    return number > 0 && number < IG_DTYPE_COUNT ? (ig_dtype)number : IG_UNDEFINED;
}

static ig_demand read_demand(ig_arena *arena, ig_bytes message) {
    return (ig_demand){.node = ig_text_field(arena, message, NAME),
                       .dtype = dtype_of(ig_int_field(message, TYPES)),
                       .of_output = ig_int_field(message, OF_OUTPUT) != 0};
}

static ig_tensor_range read_range(ig_arena *arena, ig_bytes message) {
    ig_bytes means = ig_bytes_field(message, MEANS);
    return (ig_tensor_range){
        .tensor = ig_text_field(arena, message, NAME),
        .axis = (int)ig_int_field(message, AXIS),
        .low = ig_float_field(message, LOW),
        .high = ig_float_field(message, HIGH),
        .means = {ig_duplicate(arena, means.data, means.size), means.size / sizeof(float)}};
}

static ig_output_error read_error(ig_arena *arena, ig_bytes message) {
    return (ig_output_error){ig_text_field(arena, message, NAME),
                             double_of(ig_int_field(message, ERROR))};
}

static void read_number(ig_arena *arena, uint32_t field, int64_t number, ig_precision *p) {
    switch (field) {
    case ALLOWED: p->policy.allowed = (ig_dtypes)number & IG_REDUCED_TYPES; break;
    case STRICT: p->policy.strict = number != 0; break;
    case MAX_ERROR: p->max_error = double_of(number); break;
    case INPUT_TYPE: IG_PUSH(arena, p->input_types, dtype_of(number)); break;
    case OUTPUT_TYPE: IG_PUSH(arena, p->output_types, dtype_of(number)); break;
    case MARKS_SURVIVORS: p->marks_survivors = number != 0; break;
    case DYNAMIC_PRODUCTS: p->dynamic_products = number != 0; break;
    case UNCALIBRATED: p->uncalibrated = number != 0; break;
    case STUDIED_WEIGHTS: p->studied_weights = (uint64_t)number; break;
    case STALE: p->is_stale = number != 0; break;
    case MEASURED_ON_GENERATED: p->measured.on_generated_inputs = number != 0; break;
    case MEASURED_BUDGET: p->measured.budget = double_of(number); break;
    default: break;
    }
}

static void read_bytes(ig_arena *arena, uint32_t field, ig_bytes bytes, ig_precision *p) {
    switch (field) {
    case DEMAND: IG_PUSH(arena, p->policy.demands, read_demand(arena, bytes)); break;
    case BAN:
        ig_add_ban(arena, &p->policy, ig_text_field(arena, bytes, NAME),
                   (ig_dtypes)ig_int_field(bytes, TYPES));
        break;
    case MARKED: IG_PUSH(arena, p->marked, ig_text(arena, bytes.data, bytes.size)); break;
    case SLOW_ON_CPU: IG_PUSH(arena, p->slow_on_cpu, ig_text(arena, bytes.data, bytes.size)); break;
    case RANGE: IG_PUSH(arena, p->ranges, read_range(arena, bytes)); break;
    case MEASURED_TARGET: p->measured.target = ig_text(arena, bytes.data, bytes.size); break;
    case MEASURED_ERROR: IG_PUSH(arena, p->measured.errors, read_error(arena, bytes)); break;
    default: break;
    }
}

bool ig_decode_precision(ig_arena *arena, ig_bytes message, ig_precision *precision) {
    *precision = (ig_precision){0};
    ig_field field = ig_fields(message, 0);
    while (ig_next_field(&field)) {
        if (field.type == IG_WIRE_BYTES)
            read_bytes(arena, field.number, field.bytes, precision);
        else
            read_number(arena, field.number, (int64_t)field.value, precision);
    }
    return field.rest.size == 0;
}
