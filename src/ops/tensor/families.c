/* The families of operators on shapes, positions, sequences, strings and subgraphs. */
#include "ops/registry.h"

extern const ig_op ig_concat_ops[];
extern const ig_op ig_gather_ops[];
extern const ig_op ig_generate_ops[];
extern const ig_op ig_if_ops[];
extern const ig_op ig_image_ops[];
extern const ig_op ig_loop_ops[];
extern const ig_op ig_optional_ops[];
extern const ig_op ig_pad_ops[];
extern const ig_op ig_rearrange_ops[];
extern const ig_op ig_reshape_ops[];
extern const ig_op ig_scan_ops[];
extern const ig_op ig_scatter_ops[];
extern const ig_op ig_select_ops[];
extern const ig_op ig_sequence_ops[];
extern const ig_op ig_slice_ops[];
extern const ig_op ig_string_ops[];
extern const ig_op ig_tfidf_ops[];

const ig_op *const ig_tensor_families[] = {
    ig_concat_ops,   ig_gather_ops,   ig_generate_ops,
    ig_if_ops,       ig_image_ops,    ig_loop_ops,
    ig_optional_ops, ig_pad_ops,      ig_rearrange_ops,
    ig_reshape_ops,  ig_scan_ops,     ig_scatter_ops,
    ig_select_ops,   ig_sequence_ops, ig_slice_ops,
    ig_string_ops,   ig_tfidf_ops,    NULL,
};
