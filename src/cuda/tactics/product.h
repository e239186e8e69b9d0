/* Products and convolutions as the kernels see them: see cuda/kernels/product.h. */
#ifndef IG_CUDA_TACTICS_PRODUCT_H
#define IG_CUDA_TACTICS_PRODUCT_H

#include "cuda/kernel.h"
#include "cuda/tactics/costs.h"

#include "cuda/kernels/product.h"

/* Kernels count rows, blocks and positions in 32 bits, with room to step past the last. */
#define IG_MOST_PRODUCT_SIZE ((int64_t)1 << 30)

enum { IG_DYNAMIC_SIZE = -1 };

typedef struct ig_gpu_product {
    ig_dtype dtype; /* of A as the product reads it */
    int element_bytes;
    bool coded;        /* a QMatMul or QConv */
    bool is_depthwise; /* as a tactic sees it */
    bool convolves, transposed, swaps_b;
    int axes;       /* spatial ones; 0 where A is a plain matrix */
    int batch_axes; /* 0 where one B serves all the rows */
    int pixels;     /* along the last axis, that one row stands for */
    int32_t places, kernel_taps;
    bool too_large;
    ig_product_sizes sizes;
} ig_gpu_product;

/* Its tensors suit the kernels, and B is there to be packed if it has to be. */
bool ig_fits_product(const ig_tactic *tactic, const ig_node *node);

/* A node's product with IG_DYNAMIC_SIZE for what is not constant, at the estimated shapes, and at
 * those of a launch. Only a depthwise kernel asks for `pixels`; the others pass 0. */
ig_gpu_product ig_known_product(const ig_node *node, int pixels);
ig_gpu_product ig_estimated_product(const ig_node *node, int pixels);
ig_gpu_product ig_launched_product(const ig_launch *launch, int pixels);

/* ---- Weights ---- */

/* The layout of B as the model has it. */
ig_weight_steps ig_given_weight_steps(const ig_gpu_product *p, const ig_tensor *b);
/* The packed one: each column runs along the depth, and is padded with zeros to whole vectors. */
ig_weight_steps ig_packed_weight_steps(const ig_gpu_product *p);
/* Copies a constant B into another layout. */
void ig_lay_out_weights(const ig_gpu_product *p, const ig_tensor *b, ig_weight_steps to_steps,
                        void *to);
size_t ig_packed_weight_bytes(const ig_tactic *tactic, const ig_node *node);
/* Rounds them too, for a tactic that uses TF32. */
void ig_pack_gpu_weights(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                         void *packed);

/* ---- Source and launches ---- */

/* When runs of `length` elements may be accessed in vectors of `width`: IG_VECTORS_... */
int ig_when_vectors(int32_t length, int width);
int ig_when_b_vectors(const ig_tactic *tactic, const ig_gpu_product *p, int width);
/* Emits the operands and the output, for a kernel that reads vectors of `width` elements. */
void ig_emit_product(ig_source *source, const ig_tactic *tactic, const ig_node *node,
                     const ig_gpu_product *p, int width);

/* The state of a launch, all but the addresses of its tensors. */
typedef struct ig_product_launch {
    ig_gpu_product product;
    int width;
    int64_t a_run, y_run; /* the elements of A and of the output that vectors have to divide */
    ig_product_arguments arguments;
    ig_grid grid;
    bool sums_patches;
    /* Offsets in the scratch, for an 8-bit product and for split-K. */
    size_t codings_at, ranges_at, patch_sums_at, partial_sums_at;
} ig_product_launch;

/* Makes the launch's state, with a block for each tile of each place. */
ig_product_launch *ig_prepare_product(ig_launch *launch, ig_arena *arena, const ig_gpu_product *p,
                                      int width, int tile_rows, int tile_columns);
/* Completes the arguments, and launches what an 8-bit product needs first. */
ig_status ig_begin_product(const ig_launch *launch, ig_product_arguments *arguments);
/* Launches kernel 0. */
ig_status ig_run_product(const ig_launch *launch);

/* The cost of a tactic whose own kernels compute for `cycles`. */
double ig_product_seconds(const ig_tactic *tactic, const ig_node *node, const ig_gpu_product *p,
                          double cycles, int units);

/* ---- What an 8-bit product adds to each of those ---- */

/* Its weights are followed by what each output channel needs. A depthwise one's are widened. */
size_t ig_coded_weight_bytes(const ig_gpu_product *p);
/* Takes weights that have been laid out as bytes. */
void ig_pack_codes(const ig_gpu_product *p, const ig_node *node, void *packed);
void ig_emit_coded_arithmetic(ig_source *source, const ig_node *node);
void ig_emit_coded_output(ig_source *source, const ig_node *node, const ig_gpu_product *p);
double ig_encoding_cycles(const ig_gpu_product *p, const ig_node *node);
void ig_prepare_codes(ig_launch *launch);
/* Binds A too, if the layer quantizes it. */
void ig_bind_codes(const ig_launch *launch, ig_product_arguments *arguments);
ig_status ig_launch_encoding(const ig_launch *launch, const ig_product_arguments *arguments);

#define IG_PRODUCT_TACTIC(name_, op_)                                                              \
    .name = (name_), .op = (op_), .domain = IG_INGOT_DOMAIN, .strided_outputs = IG_ALL_PORTS
#define IG_READS_B .strided_inputs = IG_ALL_PORTS & ~IG_INPUT(2)
#define IG_READS_FILTERS .strided_inputs = IG_ALL_PORTS & ~(IG_INPUT(1) | IG_INPUT(2))
#define IG_PACKS_WITH(bytes_, pack_)                                                               \
    IG_READS_FILTERS, .packed_inputs = IG_INPUT(1), .packed_bytes = (bytes_), .pack = (pack_)
#define IG_PACKS_B IG_PACKS_WITH(ig_packed_weight_bytes, ig_pack_gpu_weights)

#endif
