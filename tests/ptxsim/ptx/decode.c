// Decodes a kernel's statements: scopes, labels, branches and inlined calls.
#include <stdlib.h>
#include <string.h>

#include "ptx/decoder.h"

enum { MAX_CALL_DEPTH = 16, MAX_ARGUMENTS = 64 };

static void decode_block(sim_decoder *decoder);

static uint32_t new_label(sim_decoder *decoder) {
    *SIM_APPEND(decoder->labels, decoder->label_count) = 0;
    return (uint32_t)decoder->label_count - 1;
}

static void place_label(sim_decoder *decoder, uint64_t label) {
    decoder->labels[label] = (uint32_t)decoder->kernel->code_count;
}

static void emit(sim_decoder *decoder, const sim_instruction *instruction) {
    *SIM_APPEND(decoder->kernel->code, decoder->kernel->code_count) = *instruction;
}

static void emit_branch(sim_decoder *decoder, sim_instruction instruction, uint64_t label) {
    instruction.run = SIM_RUN_BRANCH;
    instruction.target = (uint32_t)label;
    emit(decoder, &instruction);
}

static const sim_symbol *read_label(sim_decoder *decoder) {
    return sim_find_symbol(decoder, sim_next(&decoder->reader), SIM_LABEL);
}

static void decode_indexed_branch(sim_decoder *decoder, sim_instruction instruction) {
    sim_reader *reader = &decoder->reader;
    if (instruction.guard.width) sim_reject(reader, "unknown form: brx.idx with a guard");
    sim_instruction table_entry = instruction;
    instruction.run = SIM_RUN_INDEXED_BRANCH;
    instruction.operands[instruction.operand_count++] = sim_read_operand(decoder);
    sim_expect(reader, ",");
    const sim_token *table = read_label(decoder)->definition + 2;
    sim_expect(reader, ";");
    size_t position = decoder->kernel->code_count;
    emit(decoder, &instruction);

    const sim_token *resume = reader->at;
    reader->at = table;
    sim_expect(reader, ".branchtargets");
    do {
        emit_branch(decoder, table_entry, read_label(decoder)->value);
        decoder->kernel->code[position].target++;
    } while (sim_accept(reader, ","));
    reader->at = resume;
}

typedef struct {
    sim_symbol values[MAX_ARGUMENTS];
    size_t count, bound;
} call_arguments;

static void read_arguments(sim_decoder *decoder, call_arguments *arguments) {
    sim_reader *reader = &decoder->reader;
    if (!sim_accept(reader, "(")) return;
    while (!sim_accept(reader, ")")) {
        if (arguments->count == MAX_ARGUMENTS) sim_reject(reader, "too many arguments");
        arguments->values[arguments->count++] =
            *sim_find_symbol(decoder, sim_next(reader), SIM_VARIABLE);
        sim_accept(reader, ",");
    }
}

// Makes a list of the callee's parameters other names for the caller's variables.
static void bind_parameters(sim_decoder *decoder, call_arguments *arguments) {
    sim_reader *reader = &decoder->reader;
    if (!sim_accept(reader, "(")) return;
    while (!sim_accept(reader, ")")) {
        sim_expect(reader, ".param");
        if (arguments->bound == arguments->count) sim_reject(reader, "a call lacks an argument");
        sim_symbol symbol = arguments->values[arguments->bound++];
        symbol.name = sim_read_variable(reader, SIM_LOCAL).name;
        sim_declare(decoder, symbol);
        sim_accept(reader, ",");
    }
}

static void inline_routine(sim_decoder *decoder, const sim_routine *routine,
                           call_arguments *arguments) {
    sim_reader *reader = &decoder->reader;
    const sim_token *resume = reader->at;
    size_t outer_symbols = decoder->symbol_count;
    if (++decoder->call_depth > MAX_CALL_DEPTH) sim_reject(reader, "recursion is not simulated");
    reader->at = routine->header;
    bind_parameters(decoder, arguments);
    sim_next(reader);
    bind_parameters(decoder, arguments);
    sim_skip_past(reader, "{");
    decode_block(decoder);
    decoder->call_depth--;
    decoder->symbol_count = outer_symbols;
    reader->at = resume;
}

static void decode_call(sim_decoder *decoder, sim_instruction instruction) {
    sim_reader *reader = &decoder->reader;
    call_arguments arguments = {0};
    read_arguments(decoder, &arguments);
    sim_accept(reader, ",");
    const char *name = sim_next(reader);
    const sim_routine *routine = sim_find_routine(reader->module, name);
    if (!routine) sim_reject(reader, "unknown form: a call to %s, which the module lacks", name);
    sim_accept(reader, ",");
    read_arguments(decoder, &arguments);
    sim_expect(reader, ";");

    uint32_t outer_return = decoder->return_label;
    decoder->return_label = new_label(decoder);
    if (instruction.guard.width) {
        instruction.guard.is_negated = !instruction.guard.is_negated;
        emit_branch(decoder, instruction, decoder->return_label);
    }
    inline_routine(decoder, routine, &arguments);
    place_label(decoder, decoder->return_label);
    decoder->return_label = outer_return;
}

static void decode_instruction(sim_decoder *decoder) {
    sim_reader *reader = &decoder->reader;
    sim_instruction instruction = {.line = reader->at->line};
    if (sim_accept(reader, "@")) instruction.guard = sim_read_operand(decoder);
    instruction.opcode = reader->at->text;
    if (sim_accept(reader, "bra") || sim_accept(reader, "bra.uni")) {
        emit_branch(decoder, instruction, read_label(decoder)->value);
    } else if (sim_accept(reader, "ret") || sim_accept(reader, "ret.uni")) {
        emit_branch(decoder, instruction, decoder->return_label);
    } else if (sim_accept(reader, "brx.idx") || sim_accept(reader, "brx.idx.uni")) {
        decode_indexed_branch(decoder, instruction);
    } else if (sim_accept(reader, "call") || sim_accept(reader, "call.uni")) {
        decode_call(decoder, instruction);
    } else {
        const sim_form *form = sim_read_opcode(reader, &instruction);
        sim_read_operands(decoder, &instruction);
        sim_choose_function(reader, form, &instruction);
        emit(decoder, &instruction);
    }
}

static void decode_variable(sim_decoder *decoder, sim_space space) {
    sim_variable variable = sim_read_variable(&decoder->reader, space);
    sim_declare_variable(decoder, &variable);
}

static void decode_statement(sim_decoder *decoder) {
    sim_reader *reader = &decoder->reader;
    if (sim_accept(reader, ";")) return;
    if (sim_accept(reader, "{")) {
        decode_block(decoder);
    } else if (sim_accept(reader, ".reg")) {
        sim_declare_registers(decoder, sim_next(reader));
    } else if (sim_accept(reader, ".local") || sim_accept(reader, ".param")) {
        decode_variable(decoder, SIM_LOCAL);
    } else if (sim_accept(reader, ".shared")) {
        decode_variable(decoder, SIM_SHARED);
    } else if (sim_peek(reader, ".loc")) {
        sim_skip_line(reader);
    } else if (sim_accept(reader, ".pragma") || sim_accept(reader, ".branchtargets")) {
        sim_skip_past(reader, ";");
    } else if (reader->at[1].text[0] == ':') {
        place_label(decoder, read_label(decoder)->value);
        sim_next(reader);
    } else if (strncmp(reader->at->text, ".reg.", 5) == 0) {
        sim_declare_registers(decoder, sim_next(reader) + strlen(".reg"));
    } else {
        decode_instruction(decoder);
    }
}

// Branches go forward too, so a block's labels are declared on entering it.
static void declare_labels(sim_decoder *decoder) {
    int depth = 0;
    for (const sim_token *token = decoder->reader.at; depth >= 0; token++) {
        depth += (token->text[0] == '{') - (token->text[0] == '}');
        if (depth == 0 && token[1].text[0] == ':')
            sim_declare(decoder, (sim_symbol){.name = token->text,
                                              .kind = SIM_LABEL,
                                              .value = new_label(decoder),
                                              .definition = token});
    }
}

static void decode_block(sim_decoder *decoder) {
    size_t outer_symbols = decoder->symbol_count;
    declare_labels(decoder);
    while (!sim_accept(&decoder->reader, "}")) decode_statement(decoder);
    decoder->symbol_count = outer_symbols;
}

static void read_extents(sim_reader *reader, uint32_t extents[3]) {
    for (int axis = 0; axis < 3; axis++)
        extents[axis] = !axis || sim_accept(reader, ",") ? (uint32_t)sim_read_number(reader) : 1;
}

static void decode_header(sim_decoder *decoder) {
    sim_reader *reader = &decoder->reader;
    sim_signature *signature = &decoder->kernel->signature;
    sim_next(reader);
    sim_expect(reader, "(");
    while (!sim_accept(reader, ")")) {
        sim_expect(reader, ".param");
        decode_variable(decoder, SIM_PARAM);
        sim_accept(reader, ",");
    }
    while (!sim_accept(reader, "{")) {
        if (sim_accept(reader, ".maxntid")) {
            uint32_t extents[3];
            read_extents(reader, extents);
            signature->max_threads = extents[0] * extents[1] * extents[2];
        } else if (sim_accept(reader, ".reqntid")) {
            read_extents(reader, signature->required_block);
        } else if (sim_accept(reader, ".minnctapersm") || sim_accept(reader, ".maxnreg")) {
            sim_read_number(reader);
        } else {
            sim_reject(reader, "unknown directive '%s'", sim_next(reader));
        }
    }
}

// Whether the routine, or one that it calls, names `name`.
static bool mentions(const sim_module *module, const sim_routine *routine, const char *name,
                     int call_depth) {
    const sim_token *token = routine->header;
    while (token->text[0] != '{') token++;
    for (int depth = 1; depth > 0;) {
        const char *text = (++token)->text;
        depth += (text[0] == '{') - (text[0] == '}');
        if (strcmp(text, name) == 0) return true;
        if (strncmp(text, "call", 4) != 0 || call_depth == MAX_CALL_DEPTH) continue;
        for (const sim_token *word = token; word->text[0] && word->text[0] != ';'; word++) {
            const sim_routine *callee = sim_find_routine(module, word->text);
            if (callee && mentions(module, callee, name, call_depth + 1)) return true;
        }
    }
    return false;
}

static void resolve_branches(const sim_decoder *decoder) {
    sim_kernel *kernel = decoder->kernel;
    for (size_t i = 0; i < kernel->code_count; i++) {
        sim_instruction *instruction = &kernel->code[i];
        if (instruction->run == SIM_RUN_BARRIER) kernel->has_barrier = true;
        if (instruction->run == SIM_RUN_BRANCH)
            instruction->target = decoder->labels[instruction->target];
    }
}

static bool decode_kernel(sim_decoder *decoder, const sim_routine *routine) {
    if (setjmp(decoder->reader.failure)) return false;
    const sim_module *module = decoder->reader.module;
    for (size_t i = 0; i < module->variable_count; i++) {
        const sim_variable *variable = &module->variables[i];
        if (variable->space != SIM_SHARED || mentions(module, routine, variable->name, 0))
            sim_declare_variable(decoder, variable);
    }
    decode_header(decoder);
    decoder->return_label = new_label(decoder);
    decode_block(decoder);
    place_label(decoder, decoder->return_label);
    emit(decoder, &(sim_instruction){.run = SIM_RUN_EXIT, .line = decoder->reader.at[-1].line});
    resolve_branches(decoder);
    sim_allocate_registers(decoder);
    return true;
}

sim_kernel *sim_kernel_decode(sim_module *module, const char *name) {
    const sim_routine *routine = sim_find_routine(module, name);
    sim_kernel *kernel = sim_zeroed(sizeof *kernel);
    kernel->module = module;
    kernel->name = routine->name;
    sim_decoder decoder = {.reader = {.module = module, .at = routine->header},
                           .kernel = kernel,
                           .register_count = SIM_SPECIAL_COUNT};
    bool is_decoded = decode_kernel(&decoder, routine);
    free(decoder.symbols);
    free(decoder.labels);
    free(decoder.literals);
    if (is_decoded) return kernel;
    sim_report(0, "cannot run kernel %s", name);
    sim_kernel_free(kernel);
    return NULL;
}

void sim_kernel_free(sim_kernel *kernel) {
    free(kernel->signature.parameters);
    free(kernel->code);
    free(kernel->constants);
    free(kernel->shared_variables);
    free(kernel);
}

const sim_signature *sim_kernel_signature(const sim_kernel *kernel) {
    return &kernel->signature;
}
