/* What calibration and the error budget need to know of a model's graph. */
#ifndef IG_API_ACCURACY_SURVEY_H
#define IG_API_ACCURACY_SURVEY_H

#include "runtime/precision.h"

/* A float tensor at which an output is judged: itself, or one of those that decide it. */
typedef struct ig_probe {
    const char *tensor;
    size_t output;
    const ig_value *value;
} ig_probe;

/* Its names are borrowed from the graph. */
typedef struct ig_survey {
    IG_LIST(ig_probe) probes;
    /* The products between the probes and the outputs, whose error nothing would show. */
    ig_name_list unseen;
    ig_map tensors;    /* the main graph's values, by name */
    bool can_narrow;   /* it has float32 layers that the narrower types are for */
    bool is_quantized; /* it has 8-bit layers of its own */
    ig_map nodes;      /* by name, subgraphs included */
} ig_survey;

/* `g` is as it was imported, with its types inferred. */
void ig_survey_graph(ig_graph *g, ig_survey *survey);
/* Whether the way that the value is made rules out negative elements. */
bool ig_is_never_negative(const ig_value *value);

#endif
