// Declares names, and resolves them in operands.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/decoder.h"

void sim_declare(sim_decoder *decoder, sim_symbol symbol) {
    *SIM_APPEND(decoder->symbols, decoder->symbol_count) = symbol;
}

void sim_declare_registers(sim_decoder *decoder, const char *type_name) {
    sim_reader *reader = &decoder->reader;
    sim_type type;
    if (!sim_type_named(type_name + 1, &type)) sim_reject(reader, "unknown register type");
    do {
        sim_symbol symbol = {.name = sim_next(reader), .value = decoder->register_count};
        symbol.width = type.bits == 1 ? SIM_PREDICATE : type.bits == 64 ? SIM_WIDE : SIM_NARROW;
        if (sim_accept(reader, "<")) {
            symbol.count = (uint32_t)sim_read_number(reader);
            sim_expect(reader, ">");
        }
        decoder->register_count += symbol.count ? symbol.count : 1;
        sim_declare(decoder, symbol);
    } while (sim_accept(reader, ","));
    sim_expect(reader, ";");
}

static size_t reserve(size_t *used, const sim_variable *variable) {
    size_t offset = sim_round_up(*used, variable->alignment);
    *used = offset + variable->size;
    return offset;
}

static uint64_t place_shared(sim_decoder *decoder, const sim_variable *variable) {
    if (variable->is_unsized) return SIM_DYNAMIC_SHARED_START;
    sim_kernel *kernel = decoder->kernel;
    size_t end = 0, count = kernel->shared_variable_count;
    if (count)
        end = kernel->shared_variables[count - 1].start + kernel->shared_variables[count - 1].size;
    size_t start = sim_round_up(end + SIM_SHARED_GAP, variable->alignment);
    start = sim_round_up(start, SIM_SHARED_GAP);
    reserve(&kernel->signature.shared_bytes, variable);
    if (kernel->signature.shared_bytes > 48 * 1024 ||
        start + variable->size + SIM_SHARED_GAP > SIM_DYNAMIC_SHARED_START)
        sim_reject(&decoder->reader, "too much static shared memory");
    *SIM_APPEND(kernel->shared_variables, kernel->shared_variable_count) =
        (sim_extent){(uint32_t)start, (uint32_t)variable->size};
    return start;
}

void sim_declare_variable(sim_decoder *decoder, const sim_variable *variable) {
    sim_signature *signature = &decoder->kernel->signature;
    uint64_t address = variable->address;
    if (variable->space == SIM_SHARED) address = place_shared(decoder, variable);
    if (variable->space == SIM_LOCAL) address = reserve(&signature->local_bytes, variable);
    if (variable->space == SIM_PARAM) {
        address = reserve(&signature->parameter_bytes, variable);
        *SIM_APPEND(signature->parameters, signature->parameter_count) =
            (sim_parameter){(uint32_t)address, (uint32_t)variable->size};
    }
    sim_declare(decoder, (sim_symbol){.name = variable->name,
                                      .kind = SIM_VARIABLE,
                                      .space = variable->space,
                                      .value = address});
}

// Which of the symbol's registers `name` is (0 for other symbols), or -1.
static long match(const sim_symbol *symbol, const char *name) {
    if (symbol->name[0] != name[0]) return -1;
    if (!symbol->count) return strcmp(symbol->name, name) == 0 ? 0 : -1;
    size_t length = strlen(symbol->name);
    if (strncmp(symbol->name, name, length) != 0 || !isdigit((unsigned char)name[length]))
        return -1;
    char *end;
    long index = strtol(name + length, &end, 10);
    return !*end && index < symbol->count ? index : -1;
}

static const sim_symbol *lookup(const sim_decoder *decoder, const char *name) {
    for (size_t i = decoder->symbol_count; i-- > 0;)
        if (match(&decoder->symbols[i], name) >= 0) return &decoder->symbols[i];
    return NULL;
}

const sim_symbol *sim_find_symbol(sim_decoder *decoder, const char *name, sim_symbol_kind kind) {
    const sim_symbol *symbol = lookup(decoder, name);
    if (!symbol || symbol->kind != kind) sim_reject(&decoder->reader, "unknown name '%s'", name);
    return symbol;
}

static sim_operand literal(sim_decoder *decoder, uint64_t value) {
    *SIM_APPEND(decoder->literals, decoder->literal_count) = value;
    return (sim_operand){(uint32_t)decoder->literal_count - 1, SIM_WIDE, .is_literal = true};
}

static sim_operand special_register(sim_decoder *decoder, const char *name) {
    static const char *const names[SIM_SPECIAL_COUNT] = {
        "%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",      "%ntid.y",
        "%ntid.z",      "%ctaid.x",     "%ctaid.y",     "%ctaid.z",     "%nctaid.x",
        "%nctaid.y",    "%nctaid.z",    "%laneid",      "%warpid",      "%dynamic_smem_size",
        "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};
    for (uint32_t i = 0; i < SIM_SPECIAL_COUNT; i++)
        if (strcmp(name, names[i]) == 0) return (sim_operand){.offset = i, .width = SIM_NARROW};
    if (strcmp(name, "WARP_SZ") == 0) return literal(decoder, SIM_LANES);
    sim_reject(&decoder->reader, "unknown name '%s'", name);
}

static uint64_t read_displacement(sim_reader *reader) {
    return sim_accept(reader, "+") || sim_peek(reader, "-") ? sim_read_number(reader) : 0;
}

sim_operand sim_read_operand(sim_decoder *decoder) {
    sim_reader *reader = &decoder->reader;
    if (sim_peek(reader, "-") || isdigit((unsigned char)reader->at->text[0]))
        return literal(decoder, sim_read_number(reader));
    if (sim_accept(reader, "_"))
        return (sim_operand){.offset = decoder->register_count++, .width = SIM_NARROW};
    bool is_negated = sim_accept(reader, "!");
    const char *name = sim_next(reader);
    const sim_symbol *symbol = lookup(decoder, name);
    if (!symbol || symbol->kind == SIM_LABEL) return special_register(decoder, name);
    if (symbol->kind == SIM_VARIABLE)
        return literal(decoder, symbol->value + read_displacement(reader));
    uint32_t number = (uint32_t)(symbol->value + match(symbol, name));
    return (sim_operand){.offset = number, .width = symbol->width, .is_negated = is_negated};
}

static void add_operand(sim_decoder *decoder, sim_instruction *instruction) {
    if (instruction->operand_count == SIM_MAX_OPERANDS)
        sim_reject(&decoder->reader, "too many operands");
    instruction->operands[instruction->operand_count++] = sim_read_operand(decoder);
}

static void add_address(sim_decoder *decoder, sim_instruction *instruction, int which) {
    sim_reader *reader = &decoder->reader;
    if (which > 1) sim_reject(reader, "too many addresses");
    // The parameters of calls live in local memory.
    const sim_symbol *symbol = lookup(decoder, reader->at->text);
    if (symbol && symbol->kind == SIM_VARIABLE && which == 0) instruction->space = symbol->space;
    add_operand(decoder, instruction);
    instruction->displacements[which] = (int64_t)read_displacement(reader);
    sim_expect(reader, "]");
}

void sim_read_operands(sim_decoder *decoder, sim_instruction *instruction) {
    sim_reader *reader = &decoder->reader;
    if (sim_accept(reader, ";")) return;
    int addresses = 0;
    do {
        if (sim_accept(reader, "{")) {
            do add_operand(decoder, instruction);
            while (sim_accept(reader, ","));
            sim_expect(reader, "}");
        } else if (sim_accept(reader, "[")) {
            add_address(decoder, instruction, addresses++);
        } else {
            add_operand(decoder, instruction);
        }
        if (!instruction->first_group) instruction->first_group = instruction->operand_count;
        if (sim_accept(reader, "|")) instruction->second_result = sim_read_operand(decoder);
    } while (sim_accept(reader, ","));
    sim_expect(reader, ";");
}
