/* Tells an ONNX model from the files that people mistake for one. */
#include "onnx/onnx.h"
#include "onnx/schema.h"

#include <string.h>

static const struct {
    size_t offset;
    const char *signature, *what;
} lookalikes[] = {
    {0, IG_ENGINE_MAGIC, "an ingot engine; load it instead of building it"},
    {0, "version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch or Keras checkpoint; export it to ONNX"},
    {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
    {0, "\x80\4", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras checkpoint; export it to ONNX"},
    {0, "\x1F\x8B", "compressed with gzip; unpack it first"},
    {0, "GGUF", "a GGUF file"},
    {0, "ftrt", "a TensorRT engine; build from the ONNX model that it came from"},
    {0, "ptrt", "a TensorRT engine; build from the ONNX model that it came from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "in ONNX Runtime's own format; use the ONNX model that it came from"},
    {8, "{\"", "a safetensors file, which holds weights but no graph"},
};

static bool holds(ig_bytes file, size_t offset, const char *signature) {
    size_t size = strlen(signature);
    return file.size >= offset + size && !memcmp((const char *)file.data + offset, signature, size);
}

/* Every writer puts the IR version first. */
static bool begins_like_a_model(ig_bytes file) {
    return *(const uint8_t *)file.data == (IG_MODEL_IR_VERSION << 3 | IG_WIRE_VARINT);
}

const char *ig_identify_file(ig_bytes file) {
    for (size_t i = 0; i < IG_COUNT_OF(lookalikes); i++)
        if (holds(file, lookalikes[i].offset, lookalikes[i].signature)) return lookalikes[i].what;
    if (begins_like_a_model(file)) return "an ONNX model; build an engine from it first";
    size_t start = 0;
    while (holds(file, start, " ") || holds(file, start, "\n") || holds(file, start, "\r")) start++;
    if (holds(file, start, "<"))
        return "an HTML or XML page; a download may have fetched the page instead of the model";
    return holds(file, start, "{") ? "JSON text" : NULL;
}

ig_status ig_check_model_file(ig_bytes file) {
    if (!file.size) return ig_fail(IG_BAD_MODEL, "not an ONNX model: the file is empty");
    ig_status status = ig_check_message(file, IG_MODEL_PROTO);
    if (!status && ig_has_field(file, IG_MODEL_GRAPH)) return IG_OK;
    if (begins_like_a_model(file)) {
        if (!status) status = ig_fail(IG_BAD_MODEL, "it has no graph");
        return ig_where(status, "the ONNX model is truncated or damaged (%zu bytes)", file.size);
    }
    ig_status_free(status);
    const char *what = ig_identify_file(file);
    if (what) return ig_fail(IG_BAD_MODEL, "not an ONNX model: the file is %s", what);
    return ig_fail(IG_BAD_MODEL,
                   "not an ONNX model: its %zu bytes are in no format that ingot knows", file.size);
}
