/* Tells an ONNX model from the files that people mistake for one. */
#include "onnx/onnx.h"
#include "onnx/schema.h"

#include <ctype.h>
#include <string.h>

#define PICKLE "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"
#define TENSORRT_PLAN "a TensorRT engine; build from the ONNX model that it came from"
#define TENSORFLOW_GRAPH "a TensorFlow graph; convert it to ONNX"

/* Fields of TensorFlow's SavedModel, MetaGraphDef, GraphDef and NodeDef. */
enum { TF_META_GRAPH = 2, TF_GRAPH = 2, TF_NODE = 1, TF_OP = 2 };

static const struct {
    size_t offset;
    const char *signature, *what;
} lookalikes[] = {
    {0, IG_ENGINE_MAGIC, "an ingot engine; load it instead of building it"},
    {0, "version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch or Keras checkpoint; export it to ONNX"},
    {0, "\x80\2", PICKLE},
    {0, "\x80\3", PICKLE},
    {0, "\x80\4", PICKLE},
    {0, "\x80\5", PICKLE},
    {0, "\x89HDF", "an HDF5 file, such as a Keras checkpoint; export it to ONNX"},
    {0, "\x1F\x8B", "compressed with gzip; unpack it first"},
    {0, "GGUF", "a GGUF file"},
    {0, "ftrt", TENSORRT_PLAN},
    {0, "ptrt", TENSORRT_PLAN},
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

static bool is_tensorflow_graph(ig_bytes graph) {
    for (ig_field node = ig_fields(graph, TF_NODE); ig_next_field(&node);) {
        ig_bytes op = ig_bytes_field(node.bytes, TF_OP);
        if (ig_bytes_are(op, "Placeholder") || ig_bytes_are(op, "Const")) return true;
    }
    return false;
}

/* A frozen graph, a checkpoint's .meta file, or a saved_model.pb. */
static bool holds_tensorflow_graph(ig_bytes file) {
    return is_tensorflow_graph(file) || is_tensorflow_graph(ig_bytes_field(file, TF_GRAPH)) ||
           is_tensorflow_graph(ig_bytes_field(ig_bytes_field(file, TF_META_GRAPH), TF_GRAPH));
}

/* Some exporters put a length, and that much JSON, ahead of the plan. */
static bool is_labelled_tensorrt_plan(ig_bytes file) {
    uint32_t length;
    if (!holds(file, sizeof length, "{")) return false;
    memcpy(&length, file.data, sizeof length);
    return holds(file, sizeof length + length, "ftrt") ||
           holds(file, sizeof length + length, "ptrt");
}

static const char *identify_text(ig_bytes file) {
    size_t start = holds(file, 0, "\xEF\xBB\xBF") ? 3 : 0;
    while (start < file.size && isspace(((const uint8_t *)file.data)[start])) start++;
    if (holds(file, start, "<"))
        return "an HTML or XML page; a download may have fetched the page instead of the model";
    if (holds(file, start, "node {")) return TENSORFLOW_GRAPH;
    return holds(file, start, "{") ? "JSON text" : NULL;
}

/* Signatures come first, since some of these files may begin as a model does. */
const char *ig_identify_other_format(ig_bytes file) {
    for (size_t i = 0; i < IG_COUNT_OF(lookalikes); i++)
        if (holds(file, lookalikes[i].offset, lookalikes[i].signature)) return lookalikes[i].what;
    if (is_labelled_tensorrt_plan(file)) return TENSORRT_PLAN;
    return holds_tensorflow_graph(file) ? TENSORFLOW_GRAPH : identify_text(file);
}

const char *ig_identify_file(ig_bytes file) {
    const char *what = ig_identify_other_format(file);
    return !what && begins_like_a_model(file) ? "an ONNX model; build an engine from it first"
                                              : what;
}

ig_status ig_check_model_file(ig_bytes file) {
    if (!file.size) return ig_fail(IG_BAD_MODEL, "not an ONNX model: the file is empty");
    ig_status status = ig_check_message(file, IG_MODEL_PROTO);
    if (!status && ig_has_field(file, IG_MODEL_GRAPH)) return IG_OK;
    const char *what = ig_identify_other_format(file);
    if (!what && begins_like_a_model(file)) {
        if (!status) status = ig_fail(IG_BAD_MODEL, "it has no graph");
        return ig_where(status, "the ONNX model is truncated or damaged (%zu bytes)", file.size);
    }
    ig_status_free(status);
    if (what) return ig_fail(IG_BAD_MODEL, "not an ONNX model: the file is %s", what);
    return ig_fail(IG_BAD_MODEL,
                   "not an ONNX model: its %zu bytes are in no format that ingot knows", file.size);
}
