/* Where: choosing between two broadcast operands, by copying bytes. */
#include "ops/math/rules.h"
#include "ops/math/stream.h"
#include "ops/math/tracking.h"

#include <string.h>

static ig_status where_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_broadcast(s));
    ig_dtype dtype = s->in[1]->type.dtype;
    s->out[0].type.dtype = dtype != IG_UNDEFINED ? dtype : s->in[2]->type.dtype;
    return IG_OK;
}

static void read_offsets(ig_stream *stream, int64_t *offsets, int count) {
    for (int done = 0; done < count;) {
        ig_strided_span span = ig_next_span(stream, count - done);
        for (int64_t i = 0; i < span.count; i++) offsets[done++] = span.first + i * span.step;
    }
}

/* The common sizes are spelled out so that each becomes a single move. */
static void copy_element(char *to, const char *from, int64_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, (size_t)size);
}

static ig_status where_reference(const ig_call *c) {
    ig_tensor *out = c->out[0];
    int64_t size =
        out->dtype == IG_STRING ? (int64_t)sizeof(ig_string) : ig_dtype_bits(out->dtype) / 8;
    ig_stream conditions = ig_broadcast_stream(c->in[0], out, c->first);
    ig_stream xs = ig_broadcast_stream(c->in[1], out, c->first);
    ig_stream ys = ig_broadcast_stream(c->in[2], out, c->first);
    const char *x = c->in[1]->data, *y = c->in[2]->data;
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        int64_t chosen[IG_RUN], x_at[IG_RUN], y_at[IG_RUN];
        ig_read_integers(&conditions, chosen, count);
        read_offsets(&xs, x_at, count);
        read_offsets(&ys, y_at, count);
        char *to = (char *)out->data + first * size;
        for (int i = 0; i < count; i++)
            copy_element(to + i * size, chosen[i] ? x + x_at[i] * size : y + y_at[i] * size, size);
    }
    return IG_OK;
}

const ig_op ig_where_ops[] = {
    {.name = "Where",
     .since = 9,
     .inputs = "b T T",
     .T = IG_NUMBERS | IG_COMPLEXES | IG_ONLY(IG_BOOL) | IG_ONLY(IG_STRING),
     .flags = IG_POINTWISE,
     .shape = where_shape,
     .reference = where_reference,
     .elements = ig_track_where},
    {0},
};
