/* JPEG, PNG, WebP, TIFF and JPEG 2000. No header of their libraries is needed to build: what is
 * used of each one's binary interface is declared here, for the version in its file's name. */
#include "ops/tensor/codecs.h"

#include <stdio.h>
#include <string.h>

#include "base/conventions.h"
#include "base/os.h"
#include "base/tensor.h"

/* A few bytes of a header can claim any size. */
#define MOST_PIXELS ((int64_t)1 << 28)

#define BIND(decoding, library, symbols, table)                                                    \
    bind_library(decoding, library, symbols, IG_COUNT_OF(symbols), table)

typedef struct decoding {
    ig_arena *arena;
    const char *format, *package;
    const uint8_t *bytes;
    int64_t size, at;
    ig_image image;
    bool whole;
} decoding;

static ig_status bind_library(const decoding *d, const char *name, const ig_symbol *symbols,
                              size_t count, void *table) {
    void *library;
    ig_status status = ig_open_library(name, &library);
    const char *missing = status ? NULL : ig_bind_symbols(library, symbols, count, table);
    if (missing) status = ig_fail(IG_UNSUPPORTED, "it has no function %s", missing);
    return ig_where(status, "%s images need %s (Debian's package %s)", d->format, name, d->package);
}

/* With room for four bytes a pixel. */
static ig_status make_room(decoding *d, int64_t height, int64_t width) {
    if (ig_saturating_mul(height, width) > MOST_PIXELS)
        return ig_fail(IG_UNSUPPORTED, "the %s image has %lld x %lld pixels, and the limit is %lld",
                       d->format, (long long)width, (long long)height, (long long)MOST_PIXELS);
    d->image = (ig_image){height, width, ig_alloc_data(d->arena, (size_t)(4 * height * width))};
    return IG_OK;
}

static void drop_alpha(const ig_image *image) {
    for (int64_t i = 0; i < image->height * image->width; i++)
        memmove(image->rgb + 3 * i, image->rgb + 4 * i, 3);
}

/* ---- The stream as a file, for the libraries that pull their bytes ---- */

static int64_t read_bytes(void *file, void *to, int64_t count) {
    decoding *d = file;
    count = ig_max(0, ig_min(count, d->size - d->at));
    if (count) memcpy(to, d->bytes + d->at, (size_t)count);
    d->at += count;
    return count;
}

static uint64_t seek_bytes(void *file, uint64_t offset, int whence) {
    decoding *d = file;
    offset += (uint64_t)(whence == SEEK_CUR ? d->at : whence == SEEK_END ? d->size : 0);
    d->at = offset < (uint64_t)d->size ? (int64_t)offset : d->size;
    return (uint64_t)d->at;
}

/* ---- JPEG ---- */

typedef struct jpeg {
    void *(*open)(void);
    int (*header)(void *, const uint8_t *, unsigned long, int *, int *, int *, int *);
    int (*decode)(void *, const uint8_t *, unsigned long, uint8_t *, int, int, int, int, int);
    int (*close)(void *);
    void *handle;
} jpeg;

static void close_jpeg(void *argument) {
    const jpeg *j = argument;
    if (j->handle) j->close(j->handle);
}

/* JPEG holds inks as Adobe writes them, with 255 for none. */
static void mix_inks(const ig_image *image) {
    for (int64_t i = 0; i < image->height * image->width; i++) {
        const uint8_t *inks = image->rgb + 4 * i;
        for (int color = 0; color < 3; color++)
            image->rgb[3 * i + color] =
                (uint8_t)((inks[color] * inks[3] + UINT8_MAX / 2) / UINT8_MAX);
    }
}

static ig_status decode_jpeg(decoding *d) {
    enum { AS_RGB = 0, AS_INKS = 11, FIRST_INK_SPACE = 3, LIMIT_SCANS = 1 << 15 };
    static const ig_symbol symbols[] = {{"tjInitDecompress", offsetof(jpeg, open)},
                                        {"tjDecompressHeader3", offsetof(jpeg, header)},
                                        {"tjDecompress2", offsetof(jpeg, decode)},
                                        {"tjDestroy", offsetof(jpeg, close)}};
    jpeg *j = IG_NEW(d->arena, jpeg, 1);
    IG_TRY(BIND(d, ig_conventions.jpeg, symbols, j));
    ig_arena_defer(d->arena, close_jpeg, j);
    if (!(j->handle = j->open())) return ig_no_memory();
    unsigned long size = (unsigned long)d->size;
    int width = 0, height = 0, sampling, colors;
    if (j->header(j->handle, d->bytes, size, &width, &height, &sampling, &colors)) return IG_OK;
    IG_TRY(make_room(d, height, width));
    int format = colors >= FIRST_INK_SPACE ? AS_INKS : AS_RGB;
    d->whole =
        !j->decode(j->handle, d->bytes, size, d->image.rgb, width, 0, height, format, LIMIT_SCANS);
    if (d->whole && format == AS_INKS) mix_inks(&d->image);
    return IG_OK;
}

/* ---- PNG ---- */

typedef struct png_image {
    void *opaque;
    uint32_t version, width, height, format, flags, colormap_entries, warning_or_error;
    char message[64];
} png_image;

typedef struct png {
    int (*header)(png_image *, const void *, size_t);
    int (*decode)(png_image *, const void *background, void *, int32_t stride, void *colormap);
    void (*close)(png_image *);
    png_image image;
} png;

static void close_png(void *argument) {
    png *p = argument;
    p->close(&p->image);
}

/* libpng would correct the samples by that chunk, and models are trained on them as they are. */
static void drop_gamma(decoding *d) {
    enum { SIGNATURE = 8, TYPE_AT = 4, FRAME = 12 };
    for (int64_t at = SIGNATURE, size; at + FRAME <= d->size; at += size) {
        const uint8_t *chunk = d->bytes + at;
        size = FRAME + ((int64_t)chunk[0] << 24 | chunk[1] << 16 | chunk[2] << 8 | chunk[3]);
        if (at + size > d->size || memcmp(chunk + TYPE_AT, "gAMA", 4) != 0) continue;
        uint8_t *rest = ig_duplicate(d->arena, d->bytes, (size_t)d->size);
        d->size -= size;
        memcpy(rest + at, chunk + size, (size_t)(d->size - at));
        d->bytes = rest;
        return;
    }
}

static ig_status decode_png(decoding *d) {
    enum { AS_RGBA = 3, WIDE_SAMPLES_ARE_SRGB = 4 };
    static const ig_symbol symbols[] = {{"png_image_begin_read_from_memory", offsetof(png, header)},
                                        {"png_image_finish_read", offsetof(png, decode)},
                                        {"png_image_free", offsetof(png, close)}};
    png *p = IG_NEW(d->arena, png, 1);
    IG_TRY(BIND(d, ig_conventions.png, symbols, p));
    ig_arena_defer(d->arena, close_png, p);
    p->image.version = 1;
    drop_gamma(d);
    if (!p->header(&p->image, d->bytes, (size_t)d->size)) return IG_OK;
    IG_TRY(make_room(d, p->image.height, p->image.width));
    p->image.format = AS_RGBA;
    p->image.flags |= WIDE_SAMPLES_ARE_SRGB;
    d->whole = p->decode(&p->image, NULL, d->image.rgb, 0, NULL);
    if (d->whole) drop_alpha(&d->image);
    return IG_OK;
}

/* ---- WebP ---- */

typedef struct webp {
    int (*header)(const uint8_t *, size_t, int *, int *);
    uint8_t *(*decode)(const uint8_t *, size_t, uint8_t *, size_t, int stride);
} webp;

static ig_status decode_webp(decoding *d) {
    static const ig_symbol symbols[] = {{"WebPGetInfo", offsetof(webp, header)},
                                        {"WebPDecodeRGBInto", offsetof(webp, decode)}};
    webp w;
    IG_TRY(BIND(d, ig_conventions.webp, symbols, &w));
    int width, height;
    if (!w.header(d->bytes, (size_t)d->size, &width, &height)) return IG_OK;
    IG_TRY(make_room(d, height, width));
    size_t room = 3 * (size_t)width * (size_t)height;
    d->whole = w.decode(d->bytes, (size_t)d->size, d->image.rgb, room, 3 * width) != NULL;
    return IG_OK;
}

/* ---- TIFF ---- */

typedef int64_t (*tiff_transfer)(void *, void *, int64_t);
typedef int (*tiff_reporter)(void *, void *, const char *, const char *, void *);

typedef struct tiff {
    void *(*new_options)(void);
    void (*on_error)(void *, tiff_reporter, void *);
    void (*on_warning)(void *, tiff_reporter, void *);
    void (*free_options)(void *);
    void *(*open)(const char *name, const char *mode, void *file, tiff_transfer read,
                  tiff_transfer write, uint64_t (*seek)(void *, uint64_t, int),
                  int (*close)(void *), uint64_t (*size)(void *), void *map, void *unmap,
                  void *options);
    int (*field)(void *, uint32_t tag, ...);
    int (*set_field)(void *, uint32_t tag, ...);
    int (*decode)(void *, uint32_t, uint32_t, void *, int orientation, int stop_on_error);
    void (*close)(void *);
    void *handle;
} tiff;

static const ig_symbol tiff_symbols[] = {
    {"TIFFOpenOptionsAlloc", offsetof(tiff, new_options)},
    {"TIFFOpenOptionsSetErrorHandlerExtR", offsetof(tiff, on_error)},
    {"TIFFOpenOptionsSetWarningHandlerExtR", offsetof(tiff, on_warning)},
    {"TIFFOpenOptionsFree", offsetof(tiff, free_options)},
    {"TIFFClientOpenExt", offsetof(tiff, open)},
    {"TIFFGetField", offsetof(tiff, field)},
    {"TIFFSetField", offsetof(tiff, set_field)},
    {"TIFFReadRGBAImageOriented", offsetof(tiff, decode)},
    {"TIFFClose", offsetof(tiff, close)}};

/* Otherwise libtiff prints. */
static int keep_quiet(void *handle, void *user, const char *module, const char *text, void *list) {
    (void)handle, (void)user, (void)module, (void)text, (void)list;
    return 1;
}

static int close_bytes(void *file) {
    (void)file;
    return 0;
}

static uint64_t count_bytes(void *file) {
    return (uint64_t)((const decoding *)file)->size;
}

static void close_tiff(void *argument) {
    const tiff *t = argument;
    if (t->handle) t->close(t->handle);
}

/* libtiff multiplies the colors by alpha, unless it is told that they already are. */
static void keep_colors(const tiff *t) {
    enum { EXTRA_SAMPLES_TAG = 338, PREMULTIPLIED = 1 };
    uint16_t count, *kinds;
    if (t->field(t->handle, EXTRA_SAMPLES_TAG, &count, &kinds) && count == 1)
        t->set_field(t->handle, EXTRA_SAMPLES_TAG, 1, &(uint16_t){PREMULTIPLIED});
}

static ig_status decode_tiff(decoding *d) {
    enum { WIDTH_TAG = 256, HEIGHT_TAG = 257, TOP_LEFT = 1 };
    tiff *t = IG_NEW(d->arena, tiff, 1);
    IG_TRY(BIND(d, ig_conventions.tiff, tiff_symbols, t));
    ig_arena_defer(d->arena, close_tiff, t);
    void *options = t->new_options();
    if (!options) return ig_no_memory();
    t->on_error(options, keep_quiet, NULL);
    t->on_warning(options, keep_quiet, NULL);
    t->handle = t->open("", "rm", d, read_bytes, read_bytes, seek_bytes, close_bytes, count_bytes,
                        NULL, NULL, options);
    t->free_options(options);
    uint32_t width, height;
    if (!t->handle || !t->field(t->handle, WIDTH_TAG, &width) ||
        !t->field(t->handle, HEIGHT_TAG, &height))
        return IG_OK;
    IG_TRY(make_room(d, height, width));
    keep_colors(t);
    d->whole = t->decode(t->handle, width, height, d->image.rgb, TOP_LEFT, true);
    if (d->whole) drop_alpha(&d->image);
    return IG_OK;
}

/* ---- JPEG 2000 ---- */

typedef struct j2k_plane {
    uint32_t dx, dy, width, height, x0, y0, bits, unused, is_signed, resolutions, factor;
    int32_t *data;
    uint16_t alpha;
} j2k_plane;

typedef struct j2k_image {
    uint32_t x0, y0, x1, y1, plane_count;
    int color_space;
    j2k_plane *planes;
} j2k_image;

typedef struct j2k {
    void *(*new_codec)(int format);
    void *(*new_stream)(int is_input);
    void (*set_file)(void *, void *, void (*)(void *));
    void (*set_size)(void *, uint64_t);
    void (*set_read)(void *, size_t (*)(void *, size_t, void *));
    void (*set_skip)(void *, int64_t (*)(int64_t, void *));
    void (*set_seek)(void *, int (*)(int64_t, void *));
    void (*default_parameters)(void *);
    int (*set_up)(void *codec, void *parameters);
    int (*header)(void *stream, void *codec, j2k_image **);
    int (*decode)(void *codec, void *stream, j2k_image *);
    void (*free_image)(j2k_image *);
    void (*free_stream)(void *);
    void (*free_codec)(void *);
    void *codec, *stream;
    j2k_image *image;
} j2k;

static const ig_symbol j2k_symbols[] = {
    {"opj_create_decompress", offsetof(j2k, new_codec)},
    {"opj_stream_default_create", offsetof(j2k, new_stream)},
    {"opj_stream_set_user_data", offsetof(j2k, set_file)},
    {"opj_stream_set_user_data_length", offsetof(j2k, set_size)},
    {"opj_stream_set_read_function", offsetof(j2k, set_read)},
    {"opj_stream_set_skip_function", offsetof(j2k, set_skip)},
    {"opj_stream_set_seek_function", offsetof(j2k, set_seek)},
    {"opj_set_default_decoder_parameters", offsetof(j2k, default_parameters)},
    {"opj_setup_decoder", offsetof(j2k, set_up)},
    {"opj_read_header", offsetof(j2k, header)},
    {"opj_decode", offsetof(j2k, decode)},
    {"opj_image_destroy", offsetof(j2k, free_image)},
    {"opj_stream_destroy", offsetof(j2k, free_stream)},
    {"opj_destroy_codec", offsetof(j2k, free_codec)}};

static size_t read_j2k(void *to, size_t count, void *file) {
    int64_t got = read_bytes(file, to, (int64_t)count);
    return got ? (size_t)got : SIZE_MAX;
}

static int64_t skip_j2k(int64_t count, void *file) {
    seek_bytes(file, (uint64_t)count, SEEK_CUR);
    return count;
}

static int seek_j2k(int64_t offset, void *file) {
    return seek_bytes(file, (uint64_t)offset, SEEK_SET) == (uint64_t)offset;
}

static void close_j2k(void *argument) {
    const j2k *j = argument;
    j->free_image(j->image);
    j->free_stream(j->stream);
    j->free_codec(j->codec);
}

static ig_status interleave_planes(const j2k_image *from, const ig_image *to) {
    enum { LAST_PLAIN_COLOR_SPACE = 2 };
    for (int color = 0; color < 3; color++) {
        const j2k_plane *plane = &from->planes[from->plane_count < 3 ? 0 : color];
        if (from->color_space > LAST_PLAIN_COLOR_SPACE || !plane->data ||
            plane->width != to->width || plane->height != to->height)
            return ig_fail(IG_UNSUPPORTED, "JPEG 2000 images must be gray or RGB, not subsampled");
        int64_t white = ((int64_t)1 << plane->bits) - 1,
                bias = plane->is_signed ? white / 2 + 1 : 0;
        for (int64_t i = 0; i < to->height * to->width; i++)
            to->rgb[3 * i + color] =
                (uint8_t)(((plane->data[i] + bias) * UINT8_MAX + white / 2) / white);
    }
    return IG_OK;
}

static ig_status decode_j2k(decoding *d) {
    enum { CODESTREAM = 0, CONTAINER = 2, PARAMETER_ROOM = 16 << 10 };
    j2k *j = IG_NEW(d->arena, j2k, 1);
    void *parameters = ig_alloc(d->arena, 1, PARAMETER_ROOM);
    IG_TRY(BIND(d, ig_conventions.jpeg2000, j2k_symbols, j));
    ig_arena_defer(d->arena, close_j2k, j);
    j->codec = j->new_codec(d->bytes[0] ? CODESTREAM : CONTAINER);
    j->stream = j->new_stream(true);
    if (!j->codec || !j->stream) return ig_no_memory();
    j->set_file(j->stream, d, NULL);
    j->set_size(j->stream, (uint64_t)d->size);
    j->set_read(j->stream, read_j2k);
    j->set_skip(j->stream, skip_j2k);
    j->set_seek(j->stream, seek_j2k);
    j->default_parameters(parameters);
    if (!j->set_up(j->codec, parameters) || !j->header(j->stream, j->codec, &j->image))
        return IG_OK;
    IG_TRY(make_room(d, j->image->y1 - j->image->y0, j->image->x1 - j->image->x0));
    d->whole = j->decode(j->codec, j->stream, j->image);
    return d->whole ? interleave_planes(j->image, &d->image) : IG_OK;
}

/* ---- Telling them apart ---- */

static const struct {
    ig_string signature;
    const char *format, *package;
    ig_status (*decode)(decoding *);
} codecs[] = {
    {{"\xFF\xD8\xFF", 3}, "JPEG", "libturbojpeg0", decode_jpeg},
    {{"\x89PNG", 4}, "PNG", "libpng16-16", decode_png},
    {{"RIFF", 4}, "WebP", "libwebp7", decode_webp},
    {{"II", 2}, "TIFF", "libtiff6", decode_tiff},
    {{"MM", 2}, "TIFF", "libtiff6", decode_tiff},
    {{"\xFF\x4F\xFF\x51", 4}, "JPEG 2000", "libopenjp2-7", decode_j2k},
    {{"\0\0\0\x0CjP", 6}, "JPEG 2000", "libopenjp2-7", decode_j2k},
};

ig_status ig_decompress_image(ig_arena *arena, ig_bytes stream, ig_image *image) {
    for (size_t i = 0; i < IG_COUNT_OF(codecs); i++) {
        ig_string signature = codecs[i].signature;
        if (stream.size < signature.size ||
            memcmp(stream.data, signature.data, signature.size) != 0)
            continue;
        /* A library may still call back as the arena's cleanups close it. */
        decoding *d = IG_NEW(arena, decoding, 1);
        *d = (decoding){arena, codecs[i].format, codecs[i].package, stream.data,
                        .size = (int64_t)stream.size};
        IG_TRY(codecs[i].decode(d));
        if (d->whole) *image = d->image;
    }
    return IG_OK;
}
