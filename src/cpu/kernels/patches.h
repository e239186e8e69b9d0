/* Finds the input that lies under a convolution's kernel, as pointers instead of copies. */
#ifndef IG_CPU_KERNELS_PATCHES_H
#define IG_CPU_KERNELS_PATCHES_H

#include "cpu/kernels/blocks.h"
#include "ops/nn/window.h"

enum { IG_DEPTH_AXIS, IG_HEIGHT_AXIS, IG_WIDTH_AXIS, IG_AXES };
enum { IG_LONG_TAP = 32 }; /* channels */

/* Output position o and kernel position k read input position o * stride + k * dilation - pad. */
typedef struct ig_slide {
    int64_t input, output, kernel, stride, dilation, pad;
} ig_slide;

/* A convolution of up to three spatial axes; the leading ones that it lacks have size 1. */
typedef struct ig_geometry {
    ig_slide axis[IG_AXES];
    int64_t images, groups;
    int64_t channels, filters; /* input and output channels of one group */
    int64_t pixel_stride;      /* of the input */
} ig_geometry;

/* Parts of a tactic's row. */
#define IG_CONV_TACTIC(name_, op_)                                                                 \
    .name = (name_), .op = (op_), .domain = IG_INGOT_DOMAIN, .strided_inputs = ~IG_INPUT(1),       \
    .strided_outputs = IG_ALL_PORTS
#define IG_PACKS_WEIGHTS(bytes, pack_)                                                             \
    .packed_inputs = IG_INPUT(1), .packed_bytes = (bytes), .pack = (pack_)

/* Whether the node is a float32 convolution that an ig_geometry can describe, and the tactic packs
 * its weights just if they are constant and not empty. A tactic that takes a Conv of one group
 * must also compute its pool: see conv_pool.h. */
#define ig_fits_conv IG_ISA(ig_fits_conv)
bool ig_fits_conv(const ig_tactic *tactic, const ig_node *node);
/* For a ConvTranspose the axes are the node's own, with the meaning that ig_window gives them. */
#define ig_geometry_of IG_ISA(ig_geometry_of)
ig_geometry ig_geometry_of(const ig_node *node, const ig_tensor *x, const ig_tensor *w,
                           const ig_tensor *out);
#define ig_estimated_geometry IG_ISA(ig_estimated_geometry)
ig_geometry ig_estimated_geometry(const ig_node *node);

static inline int64_t ig_tap_count(const ig_geometry *g) {
    return g->axis[0].kernel * g->axis[1].kernel * g->axis[2].kernel;
}

static inline int64_t ig_output_pixels(const ig_geometry *g) {
    return g->images * g->axis[0].output * g->axis[1].output * g->axis[2].output;
}

/* Whether the input is A as it stands. */
static inline bool ig_is_pointwise(const ig_geometry *g) {
    for (int i = 0; i < IG_AXES; i++) {
        const ig_slide *a = &g->axis[i];
        if (a->kernel != 1 || a->stride != 1 || a->pad != 0 || a->input != a->output) return false;
    }
    return true;
}

static inline ig_extent ig_conv_extent(const ig_geometry *g) {
    return (ig_extent){g->groups, ig_output_pixels(g), ig_tap_count(g) * g->channels, g->filters};
}

/* An entry of a strides or dilations attribute, counting axes as ig_geometry does. */
static inline int64_t ig_step_attr(const ig_node *node, const char *name, int axis) {
    ig_ints steps = ig_attr_ints(node, name);
    int64_t index = axis - IG_AXES + (int64_t)steps.count;
    return index < 0 ? 1 : steps.items[index];
}

/* A segment of a patch is a whole row of the kernel if that is contiguous in the input and one tap
 * would be short, as in a three-channel image. Else it is one tap. */
static inline bool ig_has_whole_rows(const ig_geometry *g) {
    const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
    return g->pixel_stride == g->channels && g->channels < IG_LONG_TAP && x->kernel > 1 &&
           x->dilation == 1;
}

static inline int64_t ig_segment_count(const ig_geometry *g) {
    return ig_tap_count(g) / (ig_has_whole_rows(g) ? g->axis[IG_WIDTH_AXIS].kernel : 1);
}

/* The memory in which workers build their tables. */
typedef struct ig_patches {
    const float *zeros; /* stand for the padding */
    ig_workspace table;
    ig_workspace edges; /* copies of the whole rows that are partly padding */
} ig_patches;

/* Serves up to `pixels` at a time, with this kernel or a smaller one. */
#define ig_prepare_patches IG_ISA(ig_prepare_patches)
ig_patches ig_prepare_patches(ig_launch *launch, ig_arena *arena, const ig_geometry *g,
                              int64_t pixels, int threads);

/* The table of ig_product for `count` output pixels from `first` on, in the first group. It lasts
 * until the worker's next call. */
#define ig_find_patches IG_ISA(ig_find_patches)
const float *const *ig_find_patches(const ig_launch *launch, const ig_patches *patches,
                                    const ig_geometry *g, int64_t first, int64_t count, int worker);

#endif
