/* Reading and writing runs of elements of any real or bool type, in any order of axes.
 *
 * Kernels compute on short runs of doubles or of 64-bit integers, so each is written twice at
 * most, and element types and indices are dealt with once a run. The conversions are those of
 * ig_get, ig_put and their _int pair. Tensors are dense and aligned. */
#ifndef IG_OPS_MATH_STREAM_H
#define IG_OPS_MATH_STREAM_H

#include "base/tensor.h"

/* Elements in a run that is kept on the stack. */
enum { IG_RUN = 256 };

/* A position in a walk over a tensor's elements, which starts again when it ends. */
typedef struct ig_stream {
    ig_tensor tensor;
    int rank; /* 1 or more, with the axes that follow on from each other merged */
    int64_t dim[IG_MAX_RANK], stride[IG_MAX_RANK], index[IG_MAX_RANK];
    int64_t offset;
} ig_stream;

/* Consecutive steps of a walk: `count` elements from `first`, `step` apart. */
typedef struct ig_strided_span {
    int64_t first, step, count;
} ig_strided_span;

/* The length of the run that starts at `first`. */
static inline int ig_run_length(int64_t first, int64_t end) {
    return (int)ig_min(IG_RUN, end - first);
}

/* Walks `dims` in row-major order, with these strides into the tensor. */
ig_stream ig_strided_stream(const ig_tensor *t, int rank, const int64_t *dims,
                            const int64_t *strides);
/* Walks the tensor in its own order. */
ig_stream ig_flat_stream(const ig_tensor *t);
/* Walks the tensor as broadcast to `shape`, starting at element `first` of that. */
ig_stream ig_broadcast_stream(const ig_tensor *t, const ig_tensor *shape, int64_t first);
/* Walks line by line, where a line is the elements that differ only along `axes`, a bit each. */
ig_stream ig_line_stream(const ig_tensor *t, uint32_t axes);
/* The number of elements in such a line. */
int64_t ig_line_length(const ig_tensor *t, uint32_t axes);

/* Moves a new stream on by `steps`. */
void ig_seek_stream(ig_stream *stream, int64_t steps);
/* Takes between 1 and `most` steps. */
ig_strided_span ig_next_span(ig_stream *stream, int64_t most);

void ig_read_reals(ig_stream *stream, double *values, int64_t count);
void ig_write_reals(ig_stream *stream, const double *values, int64_t count);
void ig_read_integers(ig_stream *stream, int64_t *values, int64_t count);
void ig_write_integers(ig_stream *stream, const int64_t *values, int64_t count);

/* All of a tensor's elements, in an arena. */
double *ig_all_reals(ig_arena *arena, const ig_tensor *t);

/* Rewrites the lines of one tensor into another of its shape:
 *     while (ig_next_line(&lines)) change lines.values in place;
 * A tensor with no elements has no lines. */
typedef struct ig_lines {
    ig_stream in, out;
    double *values;
    int64_t length, count;
    int64_t index; /* of the line in `values` */
} ig_lines;

ig_lines ig_lines_of(ig_arena *arena, const ig_tensor *in, ig_tensor *out, uint32_t axes);
/* Writes the line in `values`, if there is one, and reads the next. */
bool ig_next_line(ig_lines *lines);

#endif
