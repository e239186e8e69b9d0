/* Strided copies, as rows of bytes, as fills, or as transposes of 32-bit elements. */
#include "cpu/kernels/copy.h"

#include <string.h>

enum { TO, FROM }; /* the streams */

enum {
    WORD = sizeof(float),
    BLOCK_WORDS = 4096,
    TRANSPOSED_COLUMNS = 64,
    LONG_ROW = 1024 /* bytes, from which the C library's copy is worth its call */
};

typedef struct copy_job {
    const ig_loop *rows, *columns;
    char *to;
    const char *from;
} copy_job;

/* ---- Rows of bytes ---- */

/* Copies rows of at least `piece` bytes in pieces, the last of which may overlap. */
IG_INLINE void copy_in_pieces(const copy_job *job, const int64_t *offsets, int64_t rows,
                              int64_t bytes, const int64_t piece) {
    char *to = job->to + offsets[TO];
    const char *from = job->from + offsets[FROM];
    int64_t to_stride = job->rows->stride[TO];
    int64_t from_stride = job->rows->stride[FROM];
    int64_t last = bytes - piece;
    if (last == 0) {
#pragma GCC unroll 4
        for (int64_t r = 0; r < rows; r++)
            memcpy(to + r * to_stride, from + r * from_stride, (size_t)piece);
        return;
    }
    for (int64_t r = 0; r < rows; r++) {
        char *to_row = to + r * to_stride;
        const char *from_row = from + r * from_stride;
        for (int64_t at = 0; at < last; at += piece)
            memcpy(to_row + at, from_row + at, (size_t)piece);
        memcpy(to_row + last, from_row + last, (size_t)piece);
    }
}

static void copy_rows(const void *job, const int64_t *offsets, int64_t rows, int64_t bytes) {
    if (bytes >= LONG_ROW) {
        copy_in_pieces(job, offsets, rows, bytes, bytes);
    } else if (bytes >= 64) {
        copy_in_pieces(job, offsets, rows, bytes, 64);
    } else if (bytes >= 16) {
        copy_in_pieces(job, offsets, rows, bytes, 16);
    } else if (bytes >= 8) {
        copy_in_pieces(job, offsets, rows, bytes, 8);
    } else if (bytes >= 4) {
        copy_in_pieces(job, offsets, rows, bytes, 4);
    } else if (bytes >= 2) {
        copy_in_pieces(job, offsets, rows, bytes, 2);
    } else {
        copy_in_pieces(job, offsets, rows, bytes, 1);
    }
}

/* ---- Words ---- */

static void fill_rows(const void *argument, const int64_t *offsets, int64_t rows, int64_t columns) {
    const copy_job *job = argument;
    for (int64_t r = 0; r < rows; r++) {
        float *to = (float *)(job->to + offsets[TO] + r * job->rows->stride[TO]);
        int32_t word;
        memcpy(&word, job->from + offsets[FROM] + r * job->rows->stride[FROM], WORD);
        for (int64_t c = 0; c < columns; c += IG_LANES)
            ig_store_upto(to + c, (ig_vec)ig_splat_int(word), columns - c);
    }
}

/* Reads `columns` vectors of `rows` lanes, and writes `rows` vectors of `columns` lanes. Where the
 * caller owns the memory around them, `read` and `written` are more lanes than that. */
IG_INLINE void transpose_tile(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                              int64_t rows, int64_t columns, int64_t read, int64_t written) {
    ig_vec tile[IG_LANES];
    IG_EACH (c, IG_LANES)
        tile[c] = c < columns ? ig_load_upto(from + c * from_stride, read) : ig_zero();
    ig_transpose(tile);
    IG_EACH (r, IG_LANES)
        if (r < rows) ig_store_upto(to + r * to_stride, tile[r], written);
}

/* The source is contiguous along the rows' loop, and the target along the columns'. */
static void transpose_block(const void *argument, const int64_t *offsets, int64_t rows,
                            int64_t columns) {
    const copy_job *job = argument;
    int64_t to_stride = job->rows->stride[TO] / WORD;
    int64_t from_stride = job->columns->stride[FROM] / WORD;
    /* Short, dense rows are written whole vectors at a time, each over the excess of the last. */
    bool packed = to_stride == columns && columns < IG_LANES;
    for (int64_t r = 0; r < rows; r += IG_LANES) {
        for (int64_t c = 0; c < columns; c += IG_LANES) {
            float *to = (float *)(job->to + offsets[TO]) + r * to_stride + c;
            const float *from = (const float *)(job->from + offsets[FROM]) + c * from_stride + r;
            int64_t height = rows - r;
            int64_t width = columns - c;
            if (height >= IG_LANES && width >= IG_LANES) {
                transpose_tile(to, to_stride, from, from_stride, IG_LANES, IG_LANES, IG_LANES,
                               IG_LANES);
            } else if (packed && height >= 2 * IG_LANES) {
                transpose_tile(to, to_stride, from, from_stride, IG_LANES, width, IG_LANES,
                               IG_LANES);
            } else {
                transpose_tile(to, to_stride, from, from_stride, height, width, height, width);
            }
        }
    }
}

typedef uint32_t half_words __attribute__((vector_size(sizeof(ig_vec) / 2)));
typedef uint64_t word_pairs __attribute__((vector_size(sizeof(ig_vec))));

/* Half a vector of words, each with a zero after it. */
IG_INLINE word_pairs load_spaced(const float *from) {
    half_words words;
    memcpy(&words, from, sizeof words);
    return __builtin_convertvector(words, word_pairs);
}

/* A transpose from two columns into dense pairs, as in a channel shuffle. */
static void interleave_block(const void *argument, const int64_t *offsets, int64_t rows,
                             int64_t columns) {
    if (rows < IG_LANES) {
        transpose_block(argument, offsets, rows, columns);
        return;
    }
    const copy_job *job = argument;
    float *to = (float *)(job->to + offsets[TO]);
    const float *first = (const float *)(job->from + offsets[FROM]);
    const float *second = first + job->columns->stride[FROM] / WORD;
    for (int64_t next = 0; next < rows; next += IG_LANES / 2) {
        int64_t r = ig_min(next, rows - IG_LANES / 2);
        ig_store(to + 2 * r, (ig_vec)(load_spaced(first + r) | load_spaced(second + r) << 32));
    }
}

/* ---- Planning ---- */

static int loop_with_stride(const ig_loops *loops, int stream, int64_t stride) {
    for (int i = loops->rank - 1; i >= 0; i--)
        if (loops->loop[i].stride[stream] == stride) return i;
    return -1;
}

/* The loops step over runs of one word. False if they are neither a fill nor a transpose. */
static bool plan_words(ig_copy *copy) {
    ig_loops *loops = &copy->loops;
    int last = loops->rank - 1;
    if (last < 0 || loops->loop[last].stride[TO] != WORD) return false;
    int contiguous = loop_with_stride(loops, FROM, WORD);
    if (loops->loop[last].stride[FROM] == 0) {
        copy->move = fill_rows;
        ig_block_loops(loops, BLOCK_WORDS, BLOCK_WORDS);
    } else if (contiguous >= 0 && contiguous < last) {
        ig_sink_loop(loops, contiguous, last - 1);
        bool pairs = loops->loop[last].count == 2 && loops->loop[last - 1].stride[TO] == 2 * WORD;
        copy->move = pairs ? interleave_block : transpose_block;
        int64_t wide = ig_round_up(BLOCK_WORDS / loops->loop[last - 1].count, IG_LANES);
        ig_block_loops(loops, BLOCK_WORDS, ig_max(TRANSPOSED_COLUMNS, wide));
    } else {
        return false;
    }
    copy->block_cost = 2 * loops->block_rows * loops->block_columns;
    return true;
}

void ig_plan_copy(ig_copy *copy, const ig_view *to, const ig_view *from, int rank,
                  const int64_t *dims) {
    int64_t size = ig_dtype_bits(to->tensor->dtype) / 8;
    copy->to = to->tensor;
    copy->from = from->tensor;
    copy->to_offset = to->offset * size;
    copy->from_offset = from->offset * size;
    ig_loops *loops = &copy->loops;
    for (int i = 0; i < rank; i++) {
        if (dims[i] == 0) return;
        ig_add_loop(loops, (ig_loop){dims[i], {to->stride[i] * size, from->stride[i] * size}});
    }
    ig_loop run = {size, {1, 1}};
    const ig_loop *inner = &loops->loop[ig_max(loops->rank - 1, 0)];
    if (loops->rank && inner->stride[TO] == size && inner->stride[FROM] == size) {
        run.count *= inner->count;
        loops->rank--;
    }
    if (size == WORD && run.count == WORD && plan_words(copy)) return;
    loops->loop[loops->rank++] = run;
    ig_lengthen_rows(loops);
    ig_block_loops(loops, BLOCK_WORDS * WORD, BLOCK_WORDS * WORD);
    copy->move = copy_rows;
    copy->block_cost = loops->block_rows * (loops->block_columns / WORD + 4);
}

void ig_run_copy(const ig_copy *copy, int threads) {
    if (!copy->move) return;
    copy_job job = {ig_row_loop(&copy->loops), ig_column_loop(&copy->loops),
                    (char *)copy->to->data + copy->to_offset,
                    (const char *)copy->from->data + copy->from_offset};
    if (job.to != job.from)
        ig_parallel_blocks(threads, &copy->loops, copy->block_cost, copy->move, &job);
}
