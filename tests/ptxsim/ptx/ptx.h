// What the driver needs of the interpreter: load PTX, decode a kernel, run a grid.
#ifndef SIM_PTX_H
#define SIM_PTX_H

#include "support.h"

typedef struct sim_module sim_module;
typedef struct sim_kernel sim_kernel;

typedef struct {
    uint32_t offset, size;
} sim_parameter;

typedef struct {
    sim_parameter *parameters;
    size_t parameter_count;
    size_t parameter_bytes, shared_bytes, local_bytes;
    uint32_t max_threads;       // From __launch_bounds__, or 0.
    uint32_t required_block[3]; // From .reqntid, or zeros.
} sim_signature;

typedef struct {
    const sim_kernel *kernel;
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared_bytes;
    uint8_t *parameters;
} sim_launch;

// These have the values of the driver's errors.
typedef enum {
    SIM_NO_FAULT = 0,
    SIM_ILLEGAL_ADDRESS = 700,
    SIM_ILLEGAL_INSTRUCTION = 715,
    SIM_MISALIGNED_ADDRESS = 716,
    SIM_LAUNCH_FAILED = 719, // A trap, or what a card would let pass: a race, a deadlock.
} sim_fault;

// Lines end in a newline or, as in a cubin, a zero. Prints why and returns NULL on failure.
sim_module *sim_module_parse(const char *text, size_t size);
void sim_module_free(sim_module *module);
int sim_module_target(const sim_module *module);
int sim_module_version(const sim_module *module); // PTX's major version.
bool sim_module_has_kernel(const sim_module *module, const char *name);

// Prints why and returns NULL on failure. The kernel must not outlive its module.
sim_kernel *sim_kernel_decode(sim_module *module, const char *name);
void sim_kernel_free(sim_kernel *kernel);
const sim_signature *sim_kernel_signature(const sim_kernel *kernel);

// Adds the number of warp instructions executed to `steps`. A fault is also printed.
sim_fault sim_run(const sim_launch *launch, uint64_t *steps);

#endif
