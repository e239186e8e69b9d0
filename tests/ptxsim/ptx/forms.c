// The instruction forms that the simulator knows. Any other is an error that names it.
#include <stdio.h>
#include <string.h>

#include "ptx/decoder.h"
#include "ptx/operations.h"

struct sim_form {
    const char *name;
    int min_operands, max_operands;
    const char *modifiers; // Besides types; each is followed by a space.
    sim_lane_function *integer, *real;
    sim_warp_function *warp;
    sim_run_kind run;
};

#define ROUNDING "rn rz rm rp ftz sat "
#define COMPARISONS "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan and or xor ftz "
#define SPACES "global shared shared::cta local const param param::entry param::func "
#define ORDERING "weak volatile relaxed acquire release acq_rel sc cta gpu sys "
#define CACHING                                                                                    \
    "nc ca cg cs lu cv wb wt L1::evict_first L1::evict_last L1::no_allocate L2::64B L2::128B "     \
    "L2::256B "
#define ATOMICS SPACES ORDERING "and or xor add min max inc dec exch cas noftz "

// A name comes before any other that it extends.
static const sim_form forms[] = {
    {"add", 3, 3, ROUNDING "cc ", .integer = sim_add, .real = sim_real_add},
    {"sub", 3, 3, ROUNDING "cc ", .integer = sim_sub, .real = sim_real_sub},
    {"mul", 3, 3, ROUNDING "lo hi wide ", .integer = sim_mul, .real = sim_real_mul},
    {"mad", 4, 4, ROUNDING "lo hi wide cc ", .integer = sim_mad, .real = sim_real_fma},
    {"addc", 3, 3, "cc ", .integer = sim_add, .warp = sim_with_carry},
    {"subc", 3, 3, "cc ", .integer = sim_sub, .warp = sim_with_carry},
    {"madc", 4, 4, "lo hi cc ", .integer = sim_mad, .warp = sim_with_carry},
    {"mul24", 3, 3, "lo hi ", .integer = sim_mul24},
    {"mad24", 4, 4, "lo hi ", .integer = sim_mad24},
    {"fma", 4, 4, ROUNDING "relu ", .real = sim_real_fma},
    {"div", 3, 3, ROUNDING "approx full ", .integer = sim_div, .real = sim_real_div},
    {"rem", 3, 3, "", .integer = sim_rem},
    {"abs", 2, 2, "ftz ", .integer = sim_abs, .real = sim_real_abs},
    {"neg", 2, 2, "ftz ", .integer = sim_neg, .real = sim_real_neg},
    {"min", 3, 3, "ftz NaN relu ", .integer = sim_min, .real = sim_real_min},
    {"max", 3, 3, "ftz NaN relu ", .integer = sim_max, .real = sim_real_max},
    {"sad", 4, 4, "", .integer = sim_sad},
    {"dp4a", 4, 4, "", .integer = sim_dp4a},
    {"dp2a", 4, 4, "lo hi ", .integer = sim_dp2a},
    {"and", 3, 3, "", .integer = sim_and},
    {"or", 3, 3, "", .integer = sim_or},
    {"xor", 3, 3, "", .integer = sim_xor},
    {"not", 2, 2, "", .integer = sim_not},
    {"cnot", 2, 2, "", .integer = sim_cnot},
    {"shl", 3, 3, "", .integer = sim_shl},
    {"shr", 3, 3, "", .integer = sim_shr},
    {"shf", 4, 4, "l r wrap clamp ", .integer = sim_shf},
    {"popc", 2, 2, "", .integer = sim_popc},
    {"clz", 2, 2, "", .integer = sim_clz},
    {"bfind", 2, 2, "shiftamt ", .integer = sim_bfind},
    {"fns", 4, 4, "", .integer = sim_fns},
    {"brev", 2, 2, "", .integer = sim_brev},
    {"bfe", 4, 4, "", .integer = sim_bfe},
    {"bfi", 5, 5, "", .integer = sim_bfi},
    {"bmsk", 3, 3, "wrap clamp ", .integer = sim_bmsk},
    {"szext", 3, 3, "wrap clamp ", .integer = sim_szext},
    {"prmt", 4, 4, "", .integer = sim_prmt},
    {"lop3", 5, 5, "", .integer = sim_lop3},
    {"copysign", 3, 3, "", .real = sim_copysign},
    {"rcp", 2, 2, ROUNDING "approx ", .real = sim_rcp},
    {"sqrt", 2, 2, ROUNDING "approx ", .real = sim_sqrt},
    {"rsqrt", 2, 2, "approx ftz ", .real = sim_rsqrt},
    {"sin", 2, 2, "approx ftz ", .real = sim_sin},
    {"cos", 2, 2, "approx ftz ", .real = sim_cos},
    {"lg2", 2, 2, "approx ftz ", .real = sim_lg2},
    {"ex2", 2, 2, "approx ftz ", .real = sim_ex2},
    {"tanh", 2, 2, "approx ", .real = sim_tanh},
    {"testp", 2, 2, "finite infinite number notanumber normal subnormal ", .real = sim_testp},
    {"mov", 2, 5, "", .integer = sim_mov, .real = sim_mov},
    {"selp", 4, 4, "", .integer = sim_selp, .real = sim_selp},
    {"slct", 4, 4, "ftz ", .integer = sim_slct, .real = sim_slct},
    {"set", 3, 4, COMPARISONS, .integer = sim_set_value, .real = sim_set_value},
    {"setp", 3, 4, COMPARISONS, .warp = sim_setp},
    {"cvt", 2, 3, ROUNDING "rna rni rzi rmi rpi relu satfinite ", .integer = sim_cvt,
     .real = sim_cvt},
    {"cvta", 2, 2, SPACES "to ", .integer = sim_cvta},
    {"isspacep", 2, 2, SPACES, .integer = sim_isspacep},
    {"ld", 2, 9, SPACES ORDERING CACHING "v2 v4 v8 ", .warp = sim_load},
    {"ldu", 2, 5, "global v2 v4 ", .warp = sim_load},
    {"st", 2, 9, SPACES ORDERING CACHING "v2 v4 v8 ", .warp = sim_store},
    {"atom", 3, 4, ATOMICS, .warp = sim_atom},
    {"red", 2, 2, ATOMICS, .warp = sim_red},
    {"cp.async.commit_group", 0, 0, "", .warp = sim_commit_copies},
    {"cp.async.wait_group", 1, 1, "", .warp = sim_wait_copies},
    {"cp.async.wait_all", 0, 0, "", .warp = sim_wait_all_copies},
    {"cp.async", 3, 4, CACHING "shared shared::cta global ", .warp = sim_copy_async},
    {"prefetch", 1, 1, SPACES "L1 L2 ", .warp = sim_nothing},
    {"membar", 0, 0, "cta gl sys ", .warp = sim_nothing},
    {"fence", 0, 0, ORDERING, .warp = sim_nothing},
    {"trap", 0, 0, "", .warp = sim_trap},
    {"exit", 0, 0, "", .run = SIM_RUN_EXIT},
    {"activemask", 1, 1, "", .warp = sim_activemask},
    {"shfl.sync", 5, 5, "up down bfly idx ", .warp = sim_shfl, .run = SIM_RUN_COLLECTIVE},
    {"vote.sync", 3, 3, "all any uni ballot ", .warp = sim_vote, .run = SIM_RUN_COLLECTIVE},
    {"match", 3, 3, "all any sync ", .warp = sim_match, .run = SIM_RUN_COLLECTIVE},
    {"redux.sync", 3, 3, "add min max and or xor ", .warp = sim_redux, .run = SIM_RUN_COLLECTIVE},
    {"bar.warp.sync", 1, 1, "", .warp = sim_sync_warp, .run = SIM_RUN_COLLECTIVE},
    {"bar", 1, 4, "cta sync red popc and or ", .run = SIM_RUN_BARRIER},
    {"barrier", 1, 4, "cta sync aligned red popc and or ", .run = SIM_RUN_BARRIER},
    {"ldmatrix.sync.aligned", 2, 5, "m8n8 x1 x2 x4 trans shared shared::cta ", .warp = sim_ldmatrix,
     .run = SIM_RUN_ALIGNED},
    {"mma.sync.aligned.m8n8k16.row.col", 6, 6, "satfinite ", .warp = sim_small_mma,
     .run = SIM_RUN_ALIGNED},
    {"mma.sync.aligned.m16n8k8.row.col", 11, 14, "", .warp = sim_mma, .run = SIM_RUN_ALIGNED},
    {"mma.sync.aligned.m16n8k16.row.col", 11, 14, "", .warp = sim_mma, .run = SIM_RUN_ALIGNED},
    {"mma.sync.aligned.m16n8k32.row.col", 14, 14, "satfinite ", .warp = sim_mma,
     .run = SIM_RUN_ALIGNED},
};

// What a modifier sets. One that is allowed but not listed here changes nothing in a simulation.
typedef struct {
    const char *name;
    uint8_t space, rounding, comparison, mode, elements;
    uint32_t flags;
} modifier;

static const modifier modifiers[] = {
    {"global", .space = SIM_GLOBAL},
    {"const", .space = SIM_CONST},
    {"local", .space = SIM_LOCAL},
    {"shared", .space = SIM_SHARED},
    {"shared::cta", .space = SIM_SHARED},
    {"param", .space = SIM_PARAM},
    {"param::entry", .space = SIM_PARAM},
    {"rz", .rounding = SIM_TO_ZERO},
    {"rm", .rounding = SIM_DOWN},
    {"rp", .rounding = SIM_UP},
    {"rna", .rounding = SIM_NEAREST_AWAY},
    {"rni", .flags = SIM_INTEGRAL},
    {"rzi", .rounding = SIM_TO_ZERO, .flags = SIM_INTEGRAL},
    {"rmi", .rounding = SIM_DOWN, .flags = SIM_INTEGRAL},
    {"rpi", .rounding = SIM_UP, .flags = SIM_INTEGRAL},
    {"eq", .comparison = SIM_EQUAL},
    {"ne", .comparison = SIM_LESS | SIM_GREATER},
    {"lt", .comparison = SIM_LESS},
    {"le", .comparison = SIM_LESS | SIM_EQUAL},
    {"gt", .comparison = SIM_GREATER},
    {"ge", .comparison = SIM_GREATER | SIM_EQUAL},
    {"ls", .comparison = SIM_LESS | SIM_EQUAL},
    {"hs", .comparison = SIM_GREATER | SIM_EQUAL},
    {"equ", .comparison = SIM_UNORDERED | SIM_EQUAL},
    {"neu", .comparison = SIM_UNORDERED | SIM_LESS | SIM_GREATER},
    {"ltu", .comparison = SIM_UNORDERED | SIM_LESS},
    {"leu", .comparison = SIM_UNORDERED | SIM_LESS | SIM_EQUAL},
    {"gtu", .comparison = SIM_UNORDERED | SIM_GREATER},
    {"geu", .comparison = SIM_UNORDERED | SIM_GREATER | SIM_EQUAL},
    {"num", .comparison = SIM_LESS | SIM_EQUAL | SIM_GREATER},
    {"nan", .comparison = SIM_UNORDERED},
    {"lo", .comparison = SIM_LESS, .mode = SIM_LOW},
    {"hi", .comparison = SIM_GREATER, .mode = SIM_HIGH},
    {"wide", .mode = SIM_WIDEN},
    {"l", .mode = SIM_LEFT},
    {"r", .mode = SIM_RIGHT},
    {"and", .mode = SIM_AND},
    {"or", .mode = SIM_OR},
    {"xor", .mode = SIM_XOR},
    {"add", .mode = SIM_ADD},
    {"min", .mode = SIM_MIN},
    {"max", .mode = SIM_MAX},
    {"inc", .mode = SIM_INC},
    {"dec", .mode = SIM_DEC},
    {"exch", .mode = SIM_EXCH},
    {"cas", .mode = SIM_CAS},
    {"popc", .mode = SIM_POPC},
    {"all", .mode = SIM_ALL},
    {"any", .mode = SIM_ANY},
    {"uni", .mode = SIM_UNIFORM},
    {"ballot", .mode = SIM_BALLOT},
    {"up", .mode = SIM_SHUFFLE_UP},
    {"down", .mode = SIM_SHUFFLE_DOWN},
    {"bfly", .mode = SIM_BUTTERFLY},
    {"idx", .mode = SIM_INDEX},
    {"finite", .mode = SIM_FINITE},
    {"infinite", .mode = SIM_INFINITE},
    {"number", .mode = SIM_NUMBER},
    {"notanumber", .mode = SIM_NOT_A_NUMBER},
    {"normal", .mode = SIM_NORMAL},
    {"subnormal", .mode = SIM_SUBNORMAL},
    {"v2", .elements = 2},
    {"v4", .elements = 4},
    {"v8", .elements = 8},
    {"x2", .elements = 2},
    {"x4", .elements = 4},
    {"ftz", .flags = SIM_FTZ},
    {"sat", .flags = SIM_SAT},
    {"cc", .flags = SIM_CARRY_OUT},
    {"relu", .flags = SIM_RELU},
    {"satfinite", .flags = SIM_SATFINITE},
    {"NaN", .flags = SIM_KEEP_NAN},
    {"clamp", .flags = SIM_CLAMP},
    {"shiftamt", .flags = SIM_SHIFT_AMOUNT},
    {"to", .flags = SIM_TO_SPACE},
    {"trans", .flags = SIM_TRANSPOSE},
    {"approx", .flags = SIM_APPROXIMATE},
};

// An opcode that starts with `prefix` and contains `part` needs this architecture.
static const struct {
    const char *prefix, *part;
    int first_sm;
} requirements[] = {
    {"add", ".f16", 53},    {"sub", ".f16", 53},  {"mul", ".f16", 53},  {"fma", ".f16", 53},
    {"neg", ".f16", 53},    {"abs", ".f16", 53},  {"set", ".f16", 53},  {"atom", ".add.f64", 60},
    {"dp", "", 61},         {"match", "", 70},    {"bmsk", "", 70},     {"szext", "", 70},
    {"tanh", "", 75},       {"ex2", ".f16", 75},  {"ldmatrix", "", 75}, {"mma", "", 75},
    {"mma", "16n8k16", 80}, {"mma", "k32", 80},   {"", ".bf16", 80},    {"", ".tf32", 80},
    {"cvt", ".f16x2", 80},  {"min", ".f16", 80},  {"max", ".f16", 80},  {"", ".NaN", 80},
    {"", ".relu", 80},      {"cp.async", "", 80}, {"redux", "", 80},    {"", ".v8", 100},
};

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const sim_form *find_form(const char *opcode) {
    for (size_t i = 0; i < SIM_COUNT(forms); i++) {
        if (forms[i].name[0] != opcode[0] || !starts_with(opcode, forms[i].name)) continue;
        char next = opcode[strlen(forms[i].name)];
        if (next == '.' || !next) return &forms[i];
    }
    return NULL;
}

bool sim_lists(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; *at; at = strchr(at, ' ') + 1)
        if (strncmp(at, word, length) == 0 && at[length] == ' ') return true;
    return false;
}

static void apply_modifier(sim_instruction *instruction, const char *word) {
    for (const modifier *entry = modifiers; entry < modifiers + SIM_COUNT(modifiers); entry++) {
        if (entry->name[0] != word[0] || strcmp(entry->name, word) != 0) continue;
        if (entry->space) instruction->space = entry->space;
        if (entry->rounding) instruction->rounding = entry->rounding;
        if (entry->comparison) instruction->comparison = entry->comparison;
        if (entry->mode) instruction->mode = entry->mode;
        if (entry->elements) instruction->elements = entry->elements;
        instruction->flags |= entry->flags;
    }
}

static void check_architecture(sim_reader *reader, const char *opcode) {
    int target = reader->module->target;
    for (size_t i = 0; i < SIM_COUNT(requirements); i++)
        if (target < requirements[i].first_sm && starts_with(opcode, requirements[i].prefix) &&
            strstr(opcode, requirements[i].part))
            sim_reject(reader, "%s needs sm_%d, but the target is sm_%d", opcode,
                       requirements[i].first_sm, target);
}

const sim_form *sim_read_opcode(sim_reader *reader, sim_instruction *instruction) {
    const char *opcode = sim_next(reader);
    const sim_form *form = find_form(opcode);
    if (!form) sim_reject(reader, "unknown form %s", opcode);
    check_architecture(reader, opcode);
    instruction->elements = 1;
    instruction->type = instruction->source_type = (sim_type){.kind = SIM_BITS, .bits = 32};
    int type_count = 0;
    for (const char *at = opcode + strlen(form->name); *at;) {
        char word[32];
        int length = (int)strcspn(++at, ".");
        snprintf(word, sizeof word, "%.*s", length, at);
        at += length;
        sim_type type;
        if (sim_type_named(word, &type)) {
            if (type_count == 0) instruction->type = type;
            if (type_count <= 1) instruction->source_type = type;
            if (type_count++ == 2) instruction->third_type = type;
        } else if (sim_lists(form->modifiers, word)) {
            apply_modifier(instruction, word);
        } else {
            sim_reject(reader, "unknown form %s: no rule for .%s", opcode, word);
        }
    }
    return form;
}

static bool is_product(const sim_form *form) {
    return form->warp == sim_mma || form->warp == sim_small_mma;
}

static bool has_valid_operands(const sim_form *form, const sim_instruction *instruction) {
    int count = instruction->operand_count;
    if (form->warp == sim_load || form->warp == sim_store || form->warp == sim_ldmatrix)
        return count == instruction->elements + 1;
    if (is_product(form) && instruction->type.bits != 32) return false;
    if (form->warp == sim_small_mma && instruction->source_type.bits != 8) return false;
    return count >= form->min_operands && count <= form->max_operands;
}

void sim_choose_function(sim_reader *reader, const sim_form *form, sim_instruction *instruction) {
    instruction->run = form->run ? form->run : SIM_RUN_WARP;
    instruction->lane = instruction->type.kind == SIM_REAL ? form->real : form->integer;
    instruction->warp = form->warp ? form->warp : sim_each_lane;
    if (!has_valid_operands(form, instruction))
        sim_reject(reader, "unknown form %s with %d operands", instruction->opcode,
                   instruction->operand_count);
    if (!instruction->lane && !form->warp && !form->run)
        sim_reject(reader, "unknown form %s", instruction->opcode);
    if (form->warp == sim_with_carry) instruction->flags |= SIM_CARRY_IN;
    if (instruction->flags & SIM_CARRY_OUT) instruction->warp = sim_with_carry;
    if (instruction->lane == sim_mov && instruction->operand_count > 2)
        instruction->warp = instruction->first_group > 1 ? sim_unpack : sim_pack;
    if (form->warp == sim_load && instruction->space == SIM_PARAM &&
        instruction->operands[instruction->elements].is_literal)
        instruction->warp = sim_load_parameter;
    if (is_product(form))
        for (int i = 0; i < instruction->operand_count; i++)
            instruction->operands[i].width = SIM_NARROW;
    sim_choose_vector_function(instruction);
}
