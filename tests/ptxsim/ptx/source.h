// A module's text as tokens, and the declarations at its top level.
#ifndef SIM_SOURCE_H
#define SIM_SOURCE_H

#include <setjmp.h>

#include "ptx/instruction.h"

typedef struct {
    const char *text;
    int line;
} sim_token;

typedef struct {
    const char *name;
    sim_space space;
    sim_type type;
    size_t size, alignment;
    bool is_unsized;
    uint64_t address; // Of a module's .global or .const variable.
} sim_variable;

typedef struct {
    const char *name;
    bool is_kernel;
    const sim_token *header; // What follows .entry or .func.
} sim_routine;

struct sim_module {
    char *text, *words;
    sim_token *tokens; // The last is empty.
    size_t token_count;
    sim_variable *variables;
    size_t variable_count;
    sim_routine *routines;
    size_t routine_count;
    int version, target;
};

typedef struct {
    const sim_module *module;
    const sim_token *at;
    jmp_buf failure;
} sim_reader;

// Prints the message with the current line, and jumps to `failure`.
_Noreturn void sim_reject(sim_reader *reader, const char *format, ...) SIM_PRINTF(2);

bool sim_peek(const sim_reader *reader, const char *text);
bool sim_accept(sim_reader *reader, const char *text);
void sim_expect(sim_reader *reader, const char *text);
const char *sim_next(sim_reader *reader);
void sim_skip_past(sim_reader *reader, const char *text);
void sim_skip_line(sim_reader *reader);

// An integer, or the bits of a real written in hexadecimal.
uint64_t sim_read_number(sim_reader *reader);
// What follows the state space in a declaration, up to any initialiser.
sim_variable sim_read_variable(sim_reader *reader, sim_space space);

// `name` has no leading dot.
bool sim_type_named(const char *name, sim_type *type);
const sim_routine *sim_find_routine(const sim_module *module, const char *name);
// Line `line` of the text, without its indentation; it ends in a newline or a zero.
const char *sim_source_line(const sim_module *module, int line, int *length);

#endif
