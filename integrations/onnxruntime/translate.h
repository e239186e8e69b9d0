/* Building an engine from some of ONNX Runtime's nodes. */
#ifndef IG_ORT_TRANSLATE_H
#define IG_ORT_TRANSLATE_H

#include <ingot/ingot.h>

#include "reading.h"

/* Whatever the nodes read from outside is one of the inputs, or else a weight. */
typedef struct ig_ort_piece {
    const OrtGraph *graph;
    ig_ort_nodes nodes;
    ig_ort_values inputs, outputs;
} ig_ort_piece;

/* What the nodes read and do not produce, once each. */
ig_ort_values ig_ort_outside_reads(ig_ort_job *job, ig_ort_nodes nodes);

/* The caller frees the engine, whose inputs and outputs are in the piece's order. */
ig_engine *ig_ort_build(ig_ort_job *job, const ig_ort_piece *piece, const ig_options *options);

#endif
