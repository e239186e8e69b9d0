/* The arguments of the attention kernels. */
#ifndef IG_CUDA_KERNELS_ATTENTION_H
#define IG_CUDA_KERNELS_ATTENTION_H

enum { IG_ATTENTION_THREADS = 128 };
/* Floats after each row of results in shared memory, which also hold the row's softmax. */
enum { IG_RESULT_PADDING = 8 };

/* One row for each position of each batch item, with the heads side by side. */
typedef struct ig_head_rows {
    void *data;
    int64_t stride;
    int32_t aligned; /* every head of every row is made of whole vectors */
} ig_head_rows;

typedef struct ig_attention_arguments {
    ig_head_rows q, k, v, y;
    const void *mask;
    int64_t mask_batch_step, mask_head_step, mask_query_step;
    int32_t mask_key_step;
    int32_t queries, keys, size, value_size;
    ig_divisor heads, query_tiles, value_tiles;
    float scale;
} ig_attention_arguments;

#endif
