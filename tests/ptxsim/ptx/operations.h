// The functions that give instructions their meaning.
#ifndef SIM_OPERATIONS_H
#define SIM_OPERATIONS_H

#include "ptx/machine.h"

__extension__ typedef unsigned __int128 sim_uint128;
__extension__ typedef __int128 sim_int128;

// integer.c
sim_lane_function sim_add, sim_sub, sim_mul, sim_mad, sim_mul24, sim_mad24, sim_div, sim_rem,
    sim_abs, sim_neg, sim_min, sim_max, sim_sad, sim_dp4a, sim_dp2a, sim_and, sim_or, sim_xor,
    sim_not, sim_cnot, sim_shl, sim_shr, sim_shf, sim_popc, sim_clz, sim_bfind, sim_fns, sim_brev,
    sim_bfe, sim_bfi, sim_bmsk, sim_szext, sim_prmt, sim_lop3, sim_mov, sim_selp;
sim_warp_function sim_with_carry, sim_pack, sim_unpack;

// real.c
sim_lane_function sim_real_add, sim_real_sub, sim_real_mul, sim_real_fma, sim_real_div,
    sim_real_abs, sim_real_neg, sim_real_min, sim_real_max, sim_copysign, sim_rcp, sim_sqrt,
    sim_rsqrt, sim_sin, sim_cos, sim_lg2, sim_ex2, sim_tanh, sim_testp;

// convert.c
sim_lane_function sim_cvt, sim_set_value, sim_slct;
sim_warp_function sim_setp;
// The value of a real (of the low half of a pair), flushed to zero if `flags` say so.
double sim_real_value(sim_type type, uint64_t bits, uint32_t flags);
// Rounds and clamps to the instruction's type, as its modifiers say.
uint64_t sim_real_result(const sim_instruction *instruction, double value);
void sim_set_host_rounding(sim_rounding rounding);

// locate.c
sim_lane_function sim_cvta, sim_isspacep;

// access.c
sim_warp_function sim_load_parameter;
sim_warp_function sim_load, sim_store, sim_atom, sim_red, sim_copy_async, sim_commit_copies,
    sim_wait_copies, sim_wait_all_copies;

// collective.c
sim_warp_function sim_shfl, sim_vote, sim_match, sim_redux, sim_activemask, sim_sync_warp;
// Applies an atomic or reducing instruction's operation.
uint64_t sim_combine(const sim_instruction *instruction, uint64_t a, uint64_t b);

// matrix.c
sim_warp_function sim_ldmatrix, sim_mma, sim_small_mma;

// warp.c
sim_warp_function sim_each_lane, sim_trap, sim_nothing;

#endif
