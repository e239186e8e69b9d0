// Reads tokens, numbers, types and variable declarations.
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/source.h"

const char *sim_source_line(const sim_module *module, int line, int *length) {
    const char *text = module->text;
    while (--line > 0 && strchr(text, '\n')) text = strchr(text, '\n') + 1;
    text += strspn(text, " \t");
    *length = (int)strcspn(text, "\n");
    return text;
}

void sim_reject(sim_reader *reader, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    int line = reader->at[reader->at > reader->module->tokens ? -1 : 0].line, length;
    const char *text = sim_source_line(reader->module, line, &length);
    sim_report(0, "%s\n  at PTX line %d: %.*s", message, line, length, text);
    longjmp(reader->failure, 1);
}

bool sim_peek(const sim_reader *reader, const char *text) {
    return reader->at->text[0] == text[0] && strcmp(reader->at->text, text) == 0;
}

bool sim_accept(sim_reader *reader, const char *text) {
    if (!sim_peek(reader, text)) return false;
    reader->at++;
    return true;
}

const char *sim_next(sim_reader *reader) {
    if (sim_peek(reader, "")) sim_reject(reader, "the PTX ends early");
    return reader->at++->text;
}

void sim_expect(sim_reader *reader, const char *text) {
    const char *found = sim_next(reader);
    if (strcmp(found, text) != 0) sim_reject(reader, "found '%s', expected '%s'", found, text);
}

void sim_skip_past(sim_reader *reader, const char *text) {
    while (!sim_accept(reader, text)) sim_next(reader);
}

void sim_skip_line(sim_reader *reader) {
    int line = reader->at->line;
    while (reader->at->line == line && !sim_peek(reader, "")) reader->at++;
}

uint64_t sim_read_number(sim_reader *reader) {
    bool is_negative = sim_accept(reader, "-");
    const char *text = sim_next(reader);
    bool is_real = text[0] == '0' && text[1] && strchr("fFdD", text[1]);
    char *end;
    uint64_t value = is_real ? strtoull(text + 2, &end, 16) : strtoull(text, &end, 0);
    if (!isdigit((unsigned char)text[0]) || (*end && *end != 'U') || (is_real && is_negative))
        sim_reject(reader, "found '%s', expected an integer or a hexadecimal real", text);
    return is_negative ? 0 - value : value;
}

bool sim_type_named(const char *name, sim_type *type) {
    static const struct {
        const char *name;
        sim_type type;
    } reals[] = {
        {"f32", {SIM_REAL, 32, 8, 23, false}},  {"f64", {SIM_REAL, 64, 11, 52, false}},
        {"f16", {SIM_REAL, 16, 5, 10, false}},  {"f16x2", {SIM_REAL, 32, 5, 10, true}},
        {"bf16", {SIM_REAL, 16, 8, 7, false}},  {"bf16x2", {SIM_REAL, 32, 8, 7, true}},
        {"tf32", {SIM_REAL, 32, 8, 10, false}}, {"pred", {SIM_BITS, 1, 0, 0, false}},
    };
    for (size_t i = 0; i < SIM_COUNT(reals); i++) {
        if (strcmp(name, reals[i].name) != 0) continue;
        *type = reals[i].type;
        return true;
    }
    if (!name[0] || !strchr("bus", name[0])) return false;
    char *end;
    long bits = strtol(name + 1, &end, 10);
    if (*end || (bits != 8 && bits != 16 && bits != 32 && bits != 64)) return false;
    sim_type_kind kind = name[0] == 'b' ? SIM_BITS : name[0] == 'u' ? SIM_UNSIGNED : SIM_SIGNED;
    *type = (sim_type){.kind = kind, .bits = (uint8_t)bits};
    return true;
}

sim_variable sim_read_variable(sim_reader *reader, sim_space space) {
    sim_variable variable = {.space = space};
    bool is_pointer = false; // What follows .ptr describes the memory pointed to.
    while (reader->at->text[0] == '.') {
        const char *word = sim_next(reader) + 1;
        if (strcmp(word, "align") == 0) {
            size_t alignment = sim_read_number(reader);
            if (!is_pointer) variable.alignment = alignment;
        } else if (strncmp(word, "ptr", 3) == 0) {
            is_pointer = true;
        } else if (!is_pointer && !sim_type_named(word, &variable.type)) {
            sim_reject(reader, "unknown attribute .%s of a variable", word);
        }
    }
    variable.name = sim_next(reader);
    variable.size = variable.type.bits / 8;
    if (!variable.size) sim_reject(reader, "%s has no type", variable.name);
    if (!variable.alignment) variable.alignment = variable.size;
    while (sim_accept(reader, "[")) {
        variable.is_unsized = sim_peek(reader, "]");
        if (!variable.is_unsized) variable.size *= sim_read_number(reader);
        sim_expect(reader, "]");
    }
    return variable;
}
