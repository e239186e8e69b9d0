/* What all of ingot's headers share: errors, element types, values and callbacks. */
#ifndef INGOT_TYPES_H
#define INGOT_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define IG_API __attribute__((visibility("default")))
#elif !defined(IG_API) /* the DLL's own build defines it */
#define IG_API
#endif

/* The release, as "major.minor.patch". */
IG_API const char *ig_version(void);

/* ---- Errors ---- */

/* NULL is success. The receiver of any other value frees it with ig_status_free. */
typedef struct ig_error *ig_status;
#define IG_OK ((ig_status)0)

typedef enum ig_code {
    IG_SUCCESS = 0,
    IG_BAD_ARGUMENT = 1, /* a call's argument, or an input of a run */
    IG_BAD_MODEL = 2,
    IG_UNSUPPORTED = 3,
    IG_BAD_ENGINE = 4,
    IG_IO_ERROR = 5,
    IG_NO_MEMORY = 6,
    IG_CANCELLED = 7
} ig_code;

IG_API ig_code ig_status_code(ig_status status);
IG_API const char *ig_status_message(ig_status status);
IG_API void ig_status_free(ig_status status);

/* ---- Element types and values ---- */

/* The numbers are ONNX's. Types narrower than a byte are packed, lowest bits first. */
typedef enum ig_dtype {
    IG_UNDEFINED = 0,
    IG_FLOAT32 = 1,
    IG_UINT8 = 2,
    IG_INT8 = 3,
    IG_UINT16 = 4,
    IG_INT16 = 5,
    IG_INT32 = 6,
    IG_INT64 = 7,
    IG_STRING = 8, /* elements are ig_string */
    IG_BOOL = 9,
    IG_FLOAT16 = 10,
    IG_FLOAT64 = 11,
    IG_UINT32 = 12,
    IG_UINT64 = 13,
    IG_COMPLEX64 = 14,
    IG_COMPLEX128 = 15,
    IG_BFLOAT16 = 16,
    IG_FLOAT8E4M3FN = 17,
    IG_FLOAT8E4M3FNUZ = 18,
    IG_FLOAT8E5M2 = 19,
    IG_FLOAT8E5M2FNUZ = 20,
    IG_UINT4 = 21,
    IG_INT4 = 22,
    IG_FLOAT4E2M1 = 23,
    IG_FLOAT8E8M0 = 24,
    IG_UINT2 = 25,
    IG_INT2 = 26,
    IG_FLOAT6E2M3 = 27,
    IG_FLOAT6E3M2 = 28
} ig_dtype;

/* Bytes, usually UTF-8, with no terminator. */
typedef struct ig_string {
    const char *data;
    size_t size;
} ig_string;

/* "float32", "int64", ...; "undefined" for a number that names no type. */
IG_API const char *ig_dtype_name(ig_dtype dtype);
/* The width of one element; 0 for a number that names no type. */
IG_API int ig_dtype_bits(ig_dtype dtype);

typedef enum ig_kind {
    IG_TENSOR = 0,
    IG_SEQUENCE = 1,
    IG_NONE = 2 /* an optional value that is absent */
} ig_kind;

/* A result of a run. Elements are dense and row-major. A sequence has rank 1, its one dimension
 * is its length, and its tensors are reached through ig_tensor_item. */
typedef struct ig_tensor ig_tensor;

IG_API ig_kind ig_tensor_kind(const ig_tensor *tensor);
IG_API ig_dtype ig_tensor_dtype(const ig_tensor *tensor);
IG_API int ig_tensor_rank(const ig_tensor *tensor);
IG_API const int64_t *ig_tensor_dims(const ig_tensor *tensor);
IG_API size_t ig_tensor_bytes(const ig_tensor *tensor);
IG_API const void *ig_tensor_data(const ig_tensor *tensor);
/* NULL past the end, or if it has no data yet. */
IG_API const ig_tensor *ig_tensor_item(const ig_tensor *sequence, size_t index);

/* ---- Callbacks and choices ---- */

typedef enum ig_log_level { IG_LOG_VERBOSE, IG_LOG_INFO, IG_LOG_WARNING } ig_log_level;
/* May be called for as long as an engine made with it lives, on any thread that uses it. */
typedef void (*ig_log_fn)(void *user, ig_log_level level, const char *message);
/* Called on the building thread. `total` is 0 if it is not known. Returning false cancels the
 * build. */
typedef bool (*ig_progress_fn)(void *user, const char *phase, size_t done, size_t total);

typedef enum ig_shape_role { IG_SHAPE_MIN, IG_SHAPE_OPT, IG_SHAPE_MAX } ig_shape_role;
typedef enum ig_direction { IG_TO_DEVICE, IG_TO_HOST, IG_WITHIN_DEVICE } ig_direction;

#ifdef __cplusplus
}
#endif

#endif
