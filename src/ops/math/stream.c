/* Walking a tensor by rows, and converting runs of its elements. */
#include "ops/math/stream.h"

ig_stream ig_strided_stream(const ig_tensor *t, int rank, const int64_t *dims,
                            const int64_t *strides) {
    ig_stream stream = {.tensor = *t, .rank = 1, .dim = {1}};
    for (int i = 0; i < rank; i++) {
        if (dims[i] == 1) continue;
        int last = stream.rank - 1;
        if (stream.dim[last] == 1 || stream.stride[last] == strides[i] * dims[i]) {
            stream.dim[last] *= dims[i];
        } else {
            last = stream.rank++;
            stream.dim[last] = dims[i];
        }
        stream.stride[last] = strides[i];
    }
    return stream;
}

ig_stream ig_flat_stream(const ig_tensor *t) {
    return (ig_stream){.tensor = *t, .rank = 1, .dim = {ig_count(t)}, .stride = {1}};
}

ig_stream ig_broadcast_stream(const ig_tensor *t, const ig_tensor *shape, int64_t first) {
    int64_t strides[IG_MAX_RANK];
    ig_broadcast_strides(t, shape->rank, strides);
    ig_stream stream = ig_strided_stream(t, shape->rank, shape->dim, strides);
    ig_seek_stream(&stream, first);
    return stream;
}

ig_stream ig_line_stream(const ig_tensor *t, uint32_t axes) {
    int64_t own_strides[IG_MAX_RANK], dims[IG_MAX_RANK], strides[IG_MAX_RANK];
    ig_strides(t, own_strides);
    int rank = 0;
    for (uint32_t in_line = 0; in_line < 2; in_line++) {
        for (int i = 0; i < t->rank; i++) {
            if ((axes >> i & 1) != in_line) continue;
            dims[rank] = t->dim[i];
            strides[rank++] = own_strides[i];
        }
    }
    return ig_strided_stream(t, rank, dims, strides);
}

int64_t ig_line_length(const ig_tensor *t, uint32_t axes) {
    int64_t length = 1;
    for (int i = 0; i < t->rank; i++)
        if (axes >> i & 1) length *= t->dim[i];
    return length;
}

void ig_seek_stream(ig_stream *stream, int64_t steps) {
    for (int i = stream->rank - 1; i >= 0 && steps > 0; i--) {
        stream->index[i] = steps % stream->dim[i];
        stream->offset += stream->index[i] * stream->stride[i];
        steps /= stream->dim[i];
    }
}

ig_strided_span ig_next_span(ig_stream *stream, int64_t most) {
    int axis = stream->rank - 1;
    ig_strided_span span = {stream->offset, stream->stride[axis],
                            ig_min(most, stream->dim[axis] - stream->index[axis])};
    for (int64_t steps = span.count; axis >= 0; axis--, steps = 1) {
        stream->index[axis] += steps;
        stream->offset += steps * stream->stride[axis];
        if (stream->index[axis] < stream->dim[axis]) break;
        stream->offset -= stream->dim[axis] * stream->stride[axis];
        stream->index[axis] = 0;
    }
    return span;
}

/* Runs `statement` with `i` counting through the span and `at` indexing the tensor. */
#define EACH(span, statement)                                                                      \
    for (int64_t i = 0, at = (span).first; i < (span).count; i++, at += (span).step) statement

static void load_reals(const ig_tensor *t, ig_strided_span span, double *values) {
    const void *data = t->data;
    switch (t->dtype) {
    case IG_FLOAT32: EACH(span, values[i] = ((const float *)data)[at]); break;
    case IG_FLOAT64: EACH(span, values[i] = ((const double *)data)[at]); break;
    case IG_INT8: EACH(span, values[i] = ((const int8_t *)data)[at]); break;
    case IG_UINT8: EACH(span, values[i] = ((const uint8_t *)data)[at]); break;
    case IG_BOOL: EACH(span, values[i] = ((const uint8_t *)data)[at] != 0); break;
    case IG_INT32: EACH(span, values[i] = ((const int32_t *)data)[at]); break;
    case IG_FLOAT16:
    case IG_BFLOAT16:
        EACH(span, values[i] = ig_decode_float(t->dtype, ((const uint16_t *)data)[at]));
        break;
    default: EACH(span, values[i] = ig_get(t, at));
    }
}

static void store_reals(ig_tensor *t, ig_strided_span span, const double *values) {
    void *data = t->data;
    switch (t->dtype) {
    case IG_FLOAT32: EACH(span, ((float *)data)[at] = (float)values[i]); break;
    case IG_FLOAT64: EACH(span, ((double *)data)[at] = values[i]); break;
    case IG_BOOL: EACH(span, ((uint8_t *)data)[at] = values[i] != 0); break;
    case IG_FLOAT16:
    case IG_BFLOAT16:
        EACH(span, ((uint16_t *)data)[at] = (uint16_t)ig_encode_float(t->dtype, values[i], false));
        break;
    default: EACH(span, ig_put(t, at, values[i]));
    }
}

static void load_integers(const ig_tensor *t, ig_strided_span span, int64_t *values) {
    const void *data = t->data;
    switch (t->dtype) {
    case IG_INT64:
    case IG_UINT64: EACH(span, values[i] = ((const int64_t *)data)[at]); break;
    case IG_INT32: EACH(span, values[i] = ((const int32_t *)data)[at]); break;
    case IG_INT8: EACH(span, values[i] = (int64_t)((const int8_t *)data)[at]); break;
    case IG_UINT8: EACH(span, values[i] = ((const uint8_t *)data)[at]); break;
    case IG_BOOL: EACH(span, values[i] = ((const uint8_t *)data)[at] != 0); break;
    default: EACH(span, values[i] = ig_get_int(t, at));
    }
}

static void store_integers(ig_tensor *t, ig_strided_span span, const int64_t *values) {
    void *data = t->data;
    switch (t->dtype) {
    case IG_INT64:
    case IG_UINT64: EACH(span, ((int64_t *)data)[at] = values[i]); break;
    case IG_INT32:
    case IG_UINT32: EACH(span, ((uint32_t *)data)[at] = (uint32_t)values[i]); break;
    case IG_INT8:
    case IG_UINT8: EACH(span, ((uint8_t *)data)[at] = (uint8_t)values[i]); break;
    case IG_BOOL: EACH(span, ((uint8_t *)data)[at] = values[i] != 0); break;
    default: EACH(span, ig_put_int(t, at, values[i]));
    }
}

void ig_read_reals(ig_stream *stream, double *values, int64_t count) {
    for (int64_t done = 0; done < count;) {
        ig_strided_span span = ig_next_span(stream, count - done);
        load_reals(&stream->tensor, span, values + done);
        done += span.count;
    }
}

void ig_write_reals(ig_stream *stream, const double *values, int64_t count) {
    for (int64_t done = 0; done < count;) {
        ig_strided_span span = ig_next_span(stream, count - done);
        store_reals(&stream->tensor, span, values + done);
        done += span.count;
    }
}

void ig_read_integers(ig_stream *stream, int64_t *values, int64_t count) {
    for (int64_t done = 0; done < count;) {
        ig_strided_span span = ig_next_span(stream, count - done);
        load_integers(&stream->tensor, span, values + done);
        done += span.count;
    }
}

void ig_write_integers(ig_stream *stream, const int64_t *values, int64_t count) {
    for (int64_t done = 0; done < count;) {
        ig_strided_span span = ig_next_span(stream, count - done);
        store_integers(&stream->tensor, span, values + done);
        done += span.count;
    }
}

double *ig_all_reals(ig_arena *arena, const ig_tensor *t) {
    double *values = ig_alloc_data(arena, (size_t)ig_count(t) * sizeof *values);
    ig_stream stream = ig_flat_stream(t);
    ig_read_reals(&stream, values, ig_count(t));
    return values;
}

ig_lines ig_lines_of(ig_arena *arena, const ig_tensor *in, ig_tensor *out, uint32_t axes) {
    ig_lines lines = {ig_line_stream(in, axes), ig_line_stream(out, axes), .index = -1};
    if (ig_count(in) == 0) return lines;
    lines.length = ig_line_length(in, axes);
    lines.count = ig_count(in) / lines.length;
    lines.values = IG_NEW(arena, double, lines.length);
    return lines;
}

bool ig_next_line(ig_lines *lines) {
    if (lines->index >= 0) ig_write_reals(&lines->out, lines->values, lines->length);
    if (++lines->index == lines->count) return false;
    ig_read_reals(&lines->in, lines->values, lines->length);
    return true;
}
