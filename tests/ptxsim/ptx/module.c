// Splits a module into tokens, finds its routines, and gives its tables device memory.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "heap.h"
#include "ptx/source.h"

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%' || c == '.';
}

static size_t token_length(const char *text) {
    if (*text == '"') {
        size_t length = 1 + strcspn(text + 1, "\"\n");
        return length + (text[length] == '"');
    }
    size_t length = 0;
    while (is_word_character(text[length])) {
        length++;
        if (text[length] == ':' && text[length + 1] == ':') length += 2;
    }
    return length ? length : 1;
}

static void tokenize(sim_module *module) {
    char *word = module->words;
    int line = 1;
    bool in_comment = false;
    for (const char *at = module->text; *at;) {
        if (isspace((unsigned char)*at)) {
            line += *at++ == '\n';
        } else if (in_comment) {
            in_comment = !(at[0] == '*' && at[1] == '/');
            at += in_comment ? 1 : 2;
        } else if (at[0] == '/' && at[1] == '*') {
            in_comment = true;
            at += 2;
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else {
            size_t length = token_length(at);
            *SIM_APPEND(module->tokens, module->token_count) = (sim_token){word, line};
            memcpy(word, at, length);
            word += length + 1;
            at += length;
        }
    }
    *SIM_APPEND(module->tokens, module->token_count) = (sim_token){"", line};
}

static void skip_braces(sim_reader *reader) {
    for (int depth = 1; depth > 0;) {
        char first = sim_next(reader)[0];
        depth += (first == '{') - (first == '}');
    }
}

static void read_routine(sim_module *module, sim_reader *reader, bool is_kernel) {
    sim_routine routine = {.is_kernel = is_kernel, .header = reader->at};
    if (sim_accept(reader, "(")) sim_skip_past(reader, ")");
    routine.name = sim_next(reader);
    while (!sim_accept(reader, "{")) {
        if (sim_accept(reader, ".pragma"))
            sim_skip_past(reader, ";");
        else if (sim_next(reader)[0] == ';')
            return; // Only a declaration.
    }
    skip_braces(reader);
    *SIM_APPEND(module->routines, module->routine_count) = routine;
}

static void read_initializer(sim_reader *reader, const sim_variable *variable, uint8_t *data) {
    size_t step = variable->type.bits / 8;
    for (size_t offset = 0; !sim_peek(reader, ";");) {
        if (sim_accept(reader, "{") || sim_accept(reader, "}") || sim_accept(reader, ",")) continue;
        uint64_t value = sim_read_number(reader);
        if (offset >= variable->size) sim_reject(reader, "too many values for %s", variable->name);
        memcpy(data + offset, &value, step);
        offset += step;
    }
}

static void read_module_variable(sim_module *module, sim_reader *reader, sim_space space) {
    sim_variable declared = sim_read_variable(reader, space);
    sim_variable *variable = SIM_APPEND(module->variables, module->variable_count);
    *variable = declared;
    if (space != SIM_SHARED) {
        variable->address = sim_heap_allocate(variable->size);
        if (!variable->address) sim_reject(reader, "no memory for %s", variable->name);
        uint8_t *data = sim_heap_resolve(variable->address, variable->size);
        memset(data, 0, variable->size);
        if (sim_accept(reader, "=")) read_initializer(reader, variable, data);
    }
    sim_expect(reader, ";");
}

static void read_directive(sim_module *module, sim_reader *reader) {
    if (sim_accept(reader, ".visible") || sim_accept(reader, ".extern") ||
        sim_accept(reader, ".weak"))
        return;
    if (sim_peek(reader, ".address_size") || sim_peek(reader, ".file")) {
        sim_skip_line(reader);
    } else if (sim_accept(reader, ".version")) {
        module->version = (int)strtol(reader->at->text, NULL, 10);
        sim_skip_line(reader);
    } else if (sim_accept(reader, ".target")) {
        if (strncmp(reader->at->text, "sm_", 3) != 0) sim_reject(reader, "unknown target");
        module->target = (int)strtol(reader->at->text + 3, NULL, 10);
        sim_skip_line(reader);
    } else if (sim_accept(reader, ".section")) {
        sim_skip_past(reader, "}");
    } else if (sim_accept(reader, ".pragma")) {
        sim_skip_past(reader, ";");
    } else if (sim_accept(reader, ".entry")) {
        read_routine(module, reader, true);
    } else if (sim_accept(reader, ".func")) {
        read_routine(module, reader, false);
    } else if (sim_accept(reader, ".global")) {
        read_module_variable(module, reader, SIM_GLOBAL);
    } else if (sim_accept(reader, ".const")) {
        read_module_variable(module, reader, SIM_CONST);
    } else if (sim_accept(reader, ".shared")) {
        read_module_variable(module, reader, SIM_SHARED);
    } else {
        sim_reject(reader, "unknown directive '%s'", sim_next(reader));
    }
}

static bool read_directives(sim_module *module, sim_reader *reader) {
    if (setjmp(reader->failure)) return false;
    while (!sim_peek(reader, "")) read_directive(module, reader);
    if (!module->target) sim_reject(reader, "the PTX has no .target");
    return true;
}

sim_module *sim_module_parse(const char *text, size_t size) {
    sim_module *module = sim_zeroed(sizeof *module);
    module->text = sim_duplicate(text, size);
    module->words = sim_zeroed(2 * size);
    for (size_t i = 0; i < size; i++)
        if (!text[i]) module->text[i] = '\n';
    tokenize(module);
    sim_reader reader = {.module = module, .at = module->tokens};
    if (read_directives(module, &reader)) return module;
    sim_module_free(module);
    return NULL;
}

void sim_module_free(sim_module *module) {
    for (size_t i = 0; i < module->variable_count; i++) sim_heap_free(module->variables[i].address);
    free(module->text);
    free(module->words);
    free(module->tokens);
    free(module->variables);
    free(module->routines);
    free(module);
}

int sim_module_version(const sim_module *module) {
    return module->version;
}

int sim_module_target(const sim_module *module) {
    return module->target;
}

const sim_routine *sim_find_routine(const sim_module *module, const char *name) {
    for (size_t i = 0; i < module->routine_count; i++)
        if (strcmp(module->routines[i].name, name) == 0) return &module->routines[i];
    return NULL;
}

bool sim_module_has_kernel(const sim_module *module, const char *name) {
    const sim_routine *routine = sim_find_routine(module, name);
    return routine && routine->is_kernel;
}
