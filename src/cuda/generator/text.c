/* Writing the statements of a generated kernel. While arguments are collected, nothing is. */
#include <stdarg.h>
#include <stdio.h>

#include "cuda/generator/generator.h"

static const char *format_text(ig_generator *g, const char *format, va_list arguments)
    IG_PRINTF(2, 0);

static const char *format_text(ig_generator *g, const char *format, va_list arguments) {
    if (g->launch) return "";
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = IG_NEW(g->arena, char, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

const char *ig_say(ig_generator *g, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(g, format, arguments);
    va_end(arguments);
    return text;
}

void ig_line(ig_generator *g, const char *format, ...) {
    if (g->launch) return;
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(g, format, arguments);
    va_end(arguments);
    ig_emit(&g->body, "%*s%s\n", 2 * (g->depth + 1), "", text);
}

size_t ig_open_block(ig_generator *g, const char *head) {
    ig_line(g, "%s {", head);
    g->depth++;
    return g->known.count;
}

void ig_close_block(ig_generator *g, size_t block) {
    g->known.count = block;
    g->depth--;
    ig_line(g, "}");
}

const char *ig_new_name(ig_generator *g, char letter) {
    return ig_say(g, "%c%d", letter, g->names++);
}

const char *ig_let(ig_generator *g, const char *type, const char *expression) {
    const char *name = ig_new_name(g, 'i');
    ig_line(g, "const %s %s = %s;", type, name, expression);
    return name;
}

const char *ig_declare_term(ig_generator *g, const char *type, const ig_position *p) {
    const char *name = ig_new_name(g, 't');
    bool single = p->lanes == IG_NO_LANES;
    ig_line(g, "%s %s%s = {};", type, name, single ? "" : "[N]");
    return single ? name : ig_say(g, "%s[l]", name);
}

const char *ig_each_lane(const ig_position *p) {
    return p->lanes == IG_NO_LANES ? "" : "EACH_LANE ";
}

void ig_assign_term(ig_generator *g, const ig_position *p, const char *term,
                    const char *expression) {
    ig_line(g, "%s%s = %s;", ig_each_lane(p), term, expression);
}

const char *ig_refuse(ig_generator *g) {
    g->refused = true;
    return "0";
}

/* The one-byte floats can be moved, though not computed with. */
const char *ig_storage_type(ig_generator *g, const ig_value *value) {
    ig_dtype dtype = ig_value_dtype(value);
    if (ig_dtype_in(dtype, IG_FLOAT8S | IG_ONLY(IG_FLOAT8E8M0))) return "uint8_t";
    return ig_cuda_type(dtype) ? ig_cuda_type(dtype) : ig_refuse(g);
}

const char *ig_working_type(ig_generator *g, ig_dtype dtype) {
    if (dtype == IG_FLOAT16 || dtype == IG_BFLOAT16) return "float";
    return ig_cuda_type(dtype) ? ig_cuda_type(dtype) : ig_refuse(g);
}
