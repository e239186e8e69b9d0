// The decoded form of a kernel.
#ifndef SIM_INSTRUCTION_H
#define SIM_INSTRUCTION_H

#include "ptx/ptx.h"

enum { SIM_LANES = 32, SIM_MAX_OPERANDS = 14 };

// One register of a warp. A register file gives each row only the bytes that its width needs.
// Bits above a value's type are unspecified: whoever reads a narrow value extends it.
typedef union {
    uint32_t mask; // A predicate: one bit for each lane.
    uint32_t u32[SIM_LANES];
    int32_t s32[SIM_LANES];
    float f32[SIM_LANES];
    uint64_t u64[SIM_LANES];
    int64_t s64[SIM_LANES];
    double f64[SIM_LANES];
} sim_row;

// The letters spell the signatures of vector functions.
typedef enum { SIM_ABSENT, SIM_PREDICATE = 'p', SIM_NARROW = 'n', SIM_WIDE = 'w' } sim_width;

// Literals and special registers are rows too, so that execution knows one kind of operand.
typedef struct {
    uint32_t offset; // In the register file. For a literal being decoded, its index.
    uint8_t width;
    bool is_negated, is_literal;
} sim_operand;

typedef enum { SIM_BITS, SIM_UNSIGNED, SIM_SIGNED, SIM_REAL } sim_type_kind;

typedef struct {
    uint8_t kind;
    uint8_t bits;               // Of the whole, which for a pair is both halves.
    uint8_t exponent, fraction; // Bits in the fields of a real.
    bool is_pair;
} sim_type;

typedef enum { SIM_GENERIC, SIM_GLOBAL, SIM_CONST, SIM_SHARED, SIM_LOCAL, SIM_PARAM } sim_space;

typedef enum { SIM_NEAREST, SIM_TO_ZERO, SIM_DOWN, SIM_UP, SIM_NEAREST_AWAY } sim_rounding;

// A comparison is the set of outcomes for which it holds.
enum { SIM_LESS = 1, SIM_EQUAL = 2, SIM_GREATER = 4, SIM_UNORDERED = 8 };

// Modifiers of which an instruction has at most one.
typedef enum {
    SIM_NO_MODE,
    SIM_AND,
    SIM_OR,
    SIM_XOR,
    SIM_ADD,
    SIM_MIN,
    SIM_MAX,
    SIM_INC,
    SIM_DEC,
    SIM_EXCH,
    SIM_CAS,
    SIM_POPC,
    SIM_ALL,
    SIM_ANY,
    SIM_UNIFORM,
    SIM_BALLOT,
    SIM_SHUFFLE_UP,
    SIM_SHUFFLE_DOWN,
    SIM_BUTTERFLY,
    SIM_INDEX,
    SIM_LOW,
    SIM_HIGH,
    SIM_WIDEN,
    SIM_LEFT,
    SIM_RIGHT,
    SIM_FINITE,
    SIM_INFINITE,
    SIM_NUMBER,
    SIM_NOT_A_NUMBER,
    SIM_NORMAL,
    SIM_SUBNORMAL,
} sim_mode;

enum {
    SIM_FTZ = 1 << 0,
    SIM_SAT = 1 << 1,
    SIM_CARRY_OUT = 1 << 2,
    SIM_CARRY_IN = 1 << 3,
    SIM_INTEGRAL = 1 << 4, // Rounds to an integer.
    SIM_RELU = 1 << 5,
    SIM_SATFINITE = 1 << 6,
    SIM_KEEP_NAN = 1 << 7,
    SIM_CLAMP = 1 << 8,
    SIM_SHIFT_AMOUNT = 1 << 9,
    SIM_TO_SPACE = 1 << 10,
    SIM_TRANSPOSE = 1 << 11,
    SIM_APPROXIMATE = 1 << 12,
};

typedef enum {
    SIM_RUN_VECTOR,     // `vector` computes all lanes at once.
    SIM_RUN_WARP,       // `warp` acts on the lanes that it is given.
    SIM_RUN_COLLECTIVE, // The same, once the lanes in the last operand have all arrived.
    SIM_RUN_ALIGNED,    // The same, once the whole warp has arrived.
    SIM_RUN_BARRIER,
    SIM_RUN_BRANCH,
    SIM_RUN_INDEXED_BRANCH,
    SIM_RUN_EXIT,
} sim_run_kind;

typedef struct sim_instruction sim_instruction;
typedef struct sim_warp sim_warp;

typedef void sim_vector_function(sim_row *d, const sim_row *a, const sim_row *b, const sim_row *c);
typedef void sim_warp_function(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes);
// One lane's result from its raw source operands.
typedef uint64_t sim_lane_function(const sim_instruction *instruction, const uint64_t *in);

struct sim_instruction {
    uint8_t run;
    uint8_t operand_count;
    uint8_t first_group; // How many operands the first pair of braces held, or 1.
    uint8_t elements;    // From .v2, .x4 and the like, or 1.
    uint32_t target;     // Of a branch. An indexed branch is followed by this many plain ones.
    sim_operand guard;
    union {
        sim_vector_function *vector;
        sim_warp_function *warp;
    };
    sim_operand operands[SIM_MAX_OPERANDS]; // In PTX's order, with vectors flattened.
    sim_operand second_result;              // After a `|`.
    sim_lane_function *lane;
    int64_t displacements[2];               // Of the first and second address.
    sim_type type, source_type, third_type; // As named; a lone type is also the source type.
    uint8_t space, rounding, comparison, mode;
    uint32_t flags;
    int line;
    const char *opcode;
};

typedef struct {
    uint32_t offset;
    uint8_t width;
    uint64_t value;
} sim_constant;

// The first rows of every register file.
typedef enum {
    SIM_TID = 0,
    SIM_NTID = 3,
    SIM_CTAID = 6,
    SIM_NCTAID = 9,
    SIM_LANE_ID = 12,
    SIM_WARP_ID,
    SIM_DYNAMIC_SHARED_SIZE,
    SIM_LANES_EQ,
    SIM_LANES_LT,
    SIM_LANES_LE,
    SIM_LANES_GT,
    SIM_LANES_GE,
    SIM_SPECIAL_COUNT
} sim_special;

enum { SIM_NARROW_ROW_BYTES = SIM_LANES * sizeof(uint32_t) };

// Shared variables lie apart, with unmapped gaps between them; dynamic memory follows them all.
enum { SIM_SHARED_GAP = 256, SIM_DYNAMIC_SHARED_START = 0x10000 };

typedef struct {
    uint32_t start, size;
} sim_extent;

struct sim_kernel {
    const sim_module *module;
    const char *name;
    sim_signature signature;
    sim_instruction *code;
    size_t code_count;
    sim_constant *constants;
    size_t constant_count;
    sim_extent *shared_variables;
    size_t shared_variable_count;
    size_t register_bytes;
    bool has_barrier;
};

static inline uint64_t sim_low_bits(unsigned count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// Sign- or zero-extends a value of the given type.
static inline uint64_t sim_extend(sim_type type, uint64_t value) {
    unsigned spare = 64 - type.bits;
    if (type.kind == SIM_SIGNED) return (uint64_t)((int64_t)(value << spare) >> spare);
    return value << spare >> spare;
}

#endif
