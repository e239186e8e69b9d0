// The state of decoding one kernel. Calls are inlined, so a kernel is one array of instructions.
#ifndef SIM_DECODER_H
#define SIM_DECODER_H

#include "ptx/source.h"

typedef enum { SIM_REGISTERS, SIM_VARIABLE, SIM_LABEL } sim_symbol_kind;

typedef struct {
    const char *name;
    sim_symbol_kind kind;
    uint8_t width;  // Of registers.
    uint32_t count; // Of registers declared as name<count>, or 0.
    uint8_t space;  // Of a variable.
    uint64_t value; // The first register's number, a variable's address, or a label's number.
    const sim_token *definition; // Of a label.
} sim_symbol;

typedef struct {
    sim_reader reader;
    sim_kernel *kernel;
    sim_symbol *symbols; // Those in scope, innermost last.
    size_t symbol_count;
    uint32_t *labels; // The instruction at each.
    size_t label_count;
    uint64_t *literals;
    size_t literal_count;
    uint32_t register_count;
    int call_depth;
    uint32_t return_label;
} sim_decoder;

// symbols.c. Until sim_allocate_registers, an operand's offset is a register's number.
void sim_declare(sim_decoder *decoder, sim_symbol symbol);
void sim_declare_registers(sim_decoder *decoder, const char *type_name);
void sim_declare_variable(sim_decoder *decoder, const sim_variable *variable);
const sim_symbol *sim_find_symbol(sim_decoder *decoder, const char *name, sim_symbol_kind kind);
sim_operand sim_read_operand(sim_decoder *decoder);
void sim_read_operands(sim_decoder *decoder, sim_instruction *instruction);

// forms.c: sets the types and modifiers, and then, once it has operands, how it runs.
typedef struct sim_form sim_form;
const sim_form *sim_read_opcode(sim_reader *reader, sim_instruction *instruction);
void sim_choose_function(sim_reader *reader, const sim_form *form, sim_instruction *instruction);

// Whether `word` is in a list whose words are each followed by a space.
bool sim_lists(const char *list, const char *word);

// vector.c: switches a common form to a loop over all lanes.
void sim_choose_vector_function(sim_instruction *instruction);

// registers.c: lays out the register file, and turns every operand into an offset in it.
void sim_allocate_registers(sim_decoder *decoder);

#endif
