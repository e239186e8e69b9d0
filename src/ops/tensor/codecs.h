/* Compressed images, through each format's own library, which is loaded when it is first met. */
#ifndef IG_OPS_TENSOR_CODECS_H
#define IG_OPS_TENSOR_CODECS_H

#include "base/arena.h"

typedef struct ig_image {
    int64_t height, width;
    uint8_t *rgb;
} ig_image;

/* Leaves `image` as it is if the stream is damaged, or of no compressed format. Fails if the
 * library is missing, or the image is too large. */
ig_status ig_decompress_image(ig_arena *arena, ig_bytes stream, ig_image *image);

#endif
