/* The module ingot._native: building and loading engines, errors, and the library's callbacks. */
#define IG_PY_IMPORTS_NUMPY
#include "extension.h"

#include <ingot/plugin.h>
#include <ingot/tuning.h>

PyObject *ig_py_bridge;

PyObject *ig_py_text(const char *text) {
    if (!text) Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

/* Consumes `message`. */
static void raise_error(ig_code code, PyObject *message) {
    PyObject *error = PyObject_CallMethod(ig_py_bridge, "error", "iN", (int)code, message);
    if (!error) return;
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
}

bool ig_py_check(ig_status status) {
    if (!status) return true;
    /* If a callback raised, its exception says more than the cancellation that followed. */
    if (!PyErr_Occurred())
        raise_error(ig_status_code(status), ig_py_text(ig_status_message(status)));
    ig_status_free(status);
    return false;
}

PyObject *ig_py_none(ig_status status) {
    return ig_py_check(status) ? Py_NewRef(Py_None) : NULL;
}

bool ig_py_refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    raise_error(IG_BAD_ARGUMENT, PyUnicode_FromFormatV(format, arguments));
    va_end(arguments);
    return false;
}

static void write_log(void *user, ig_log_level level, const char *message) {
    (void)user;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        Py_XDECREF(PyObject_CallMethod(ig_py_bridge, "log", "iN", (int)level, ig_py_text(message)));
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
            /* Nothing can be raised from here, so leave Ctrl-C for the next check. */
            PyErr_Clear();
            PyErr_SetInterrupt();
        } else if (PyErr_Occurred()) {
            PyErr_WriteUnraisable(ig_py_bridge);
        }
    }
    PyGILState_Release(gil);
}

/* An exception, from the callback or from Ctrl-C, stays set and cancels the build. */
static bool report_progress(void *callback, const char *phase, size_t done, size_t total) {
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && callback != Py_None)
        Py_XDECREF(
            PyObject_CallFunction(callback, "snn", phase, (Py_ssize_t)done, (Py_ssize_t)total));
    bool proceed = !PyErr_Occurred();
    PyGILState_Release(gil);
    return proceed;
}

/* `shapes` is a list of (input name, role, int64 array). */
static bool set_shapes(ig_options *options, PyObject *shapes) {
    for (Py_ssize_t i = 0; i < PyList_Size(shapes); i++) {
        const char *name;
        int role;
        PyArrayObject *dims;
        if (!PyArg_ParseTuple(PyList_GetItem(shapes, i), "siO!", &name, &role, &PyArray_Type,
                              &dims))
            return false;
        int rank = (int)PyArray_SIZE(dims);
        if (!ig_py_check(ig_options_set_shape(options, name, role, rank, PyArray_DATA(dims))))
            return false;
    }
    return true;
}

/* `profiles` is a list of such lists. */
static bool set_profiles(ig_options *options, PyObject *profiles) {
    for (Py_ssize_t i = 0; i < PyList_Size(profiles); i++)
        if ((i && !ig_py_check(ig_options_add_profile(options))) ||
            !set_shapes(options, PyList_GetItem(profiles, i)))
            return false;
    return true;
}

static bool add_targets(ig_options *options, PyObject *targets) {
    for (Py_ssize_t i = 0; i < PyList_Size(targets); i++) {
        const char *target;
        if (!PyArg_Parse(PyList_GetItem(targets, i), "s", &target) ||
            !ig_py_check(ig_options_add_target(options, target)))
            return false;
    }
    return true;
}

typedef struct request {
    const char *source; /* a path, or the contents of a file */
    Py_ssize_t size;
    int is_path, is_engine;
    const char *device;
    int threads, level, reference, strict, fp16, tf32;
    PyObject *profiles, *targets, *progress, *precision;
    const char *timing_cache, *engine_cache; /* empty for none */
    int timing_policy;
    Py_ssize_t workspace; /* -1 for no limit */
} request;

static bool configure(ig_options *options, const request *r) {
    ig_options_set_reference(options, r->reference);
    ig_options_set_strict_loading(options, r->strict);
    ig_options_set_fp16(options, r->fp16);
    ig_options_set_tf32(options, r->tf32);
    if (r->workspace >= 0) ig_options_set_workspace(options, (size_t)r->workspace);
    ig_options_set_log(options, write_log, NULL);
    ig_options_set_progress(options, report_progress, r->progress);
    return (!r->device || ig_py_check(ig_options_set_device(options, r->device))) &&
           ig_py_check(ig_options_set_threads(options, r->threads)) &&
           ig_py_check(ig_options_set_optimization_level(options, r->level)) &&
           (!*r->timing_cache ||
            ig_py_check(ig_options_set_timing_cache(options, r->timing_cache))) &&
           (!*r->engine_cache ||
            ig_py_check(ig_options_set_engine_cache(options, r->engine_cache))) &&
           ig_py_check(ig_options_set_timing_policy(options, r->timing_policy)) &&
           (!r->targets || add_targets(options, r->targets)) &&
           (!r->profiles || set_profiles(options, r->profiles));
}

static ig_status make_engine(const request *r, const ig_options *options, ig_engine **engine) {
    size_t size = (size_t)r->size;
    if (r->is_engine)
        return r->is_path ? ig_engine_load_file(r->source, options, engine)
                          : ig_engine_load_memory(r->source, size, options, engine);
    return r->is_path ? ig_engine_build_file(r->source, options, engine)
                      : ig_engine_build_memory(r->source, size, NULL, options, engine);
}

static PyObject *open_engine(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    static char *names[] = {
        "source",        "is_path",   "is_engine",    "device",    "threads",
        "level",         "reference", "strict",       "profiles",  "progress",
        "fp16",          "tf32",      "targets",      "precision", "timing_cache",
        "timing_policy", "workspace", "engine_cache", NULL};
    request r = {
        .progress = Py_None, .tf32 = true, .timing_cache = "", .engine_cache = "", .workspace = -1};
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "y#pp|$ziippO!OppO!O!yiny", names, &r.source, &r.size, &r.is_path,
            &r.is_engine, &r.device, &r.threads, &r.level, &r.reference, &r.strict, &PyList_Type,
            &r.profiles, &r.progress, &r.fp16, &r.tf32, &PyList_Type, &r.targets, &PyTuple_Type,
            &r.precision, &r.timing_cache, &r.timing_policy, &r.workspace, &r.engine_cache))
        return NULL;
    ig_options *options = NULL;
    ig_engine *engine = NULL;
    ig_arena arena = {0};
    if (ig_py_check(ig_options_create(&options)) && configure(options, &r) &&
        (!r.precision || ig_py_set_precision(options, &arena, r.precision))) {
        PyThreadState *thread = PyEval_SaveThread();
        ig_status status = make_engine(&r, options, &engine);
        PyEval_RestoreThread(thread);
        ig_py_check(status);
    }
    ig_options_free(options);
    ig_arena_free(&arena);
    if (!PyErr_Occurred()) return ig_py_wrap_engine(engine);
    ig_engine_free(engine);
    return NULL;
}

static PyObject *refit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r = {.progress = Py_None, .timing_cache = "", .engine_cache = "", .workspace = -1};
    PyObject *source, *weights;
    if (!PyArg_ParseTuple(arguments, "OOzi", &source, &weights, &r.device, &r.threads)) return NULL;
    ig_options *options = NULL;
    ig_engine *engine = NULL;
    bool built = ig_py_check(ig_options_create(&options)) && configure(options, &r) &&
                 ig_py_refit(source, weights, options, &engine);
    ig_options_free(options);
    return built ? ig_py_wrap_engine(engine) : NULL;
}

static PyObject *load_plugin(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    return PyArg_ParseTuple(arguments, "y", &path) ? ig_py_none(ig_load_plugin(path)) : NULL;
}

static PyObject *is_engine(PyObject *module, PyObject *head) {
    (void)module;
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(head, &data, &size) < 0) return NULL;
    return PyBool_FromLong(ig_is_engine(data, (size_t)size));
}

static PyObject *gpu_count(PyObject *module, PyObject *Py_UNUSED(unused)) {
    (void)module;
    return PyLong_FromLong(ig_gpu_count());
}

static PyMethodDef functions[] = {
    {"open", (PyCFunction)(void (*)(void))open_engine, METH_VARARGS | METH_KEYWORDS,
     "Builds or loads an engine."},
    {"refit", refit, METH_VARARGS, "Makes an engine like another, with new weights."},
    {"load_plugin", load_plugin, METH_VARARGS, "Registers a plugin's operators."},
    {"is_engine", is_engine, METH_O, "Whether these bytes begin an engine."},
    {"gpu_count", gpu_count, METH_NOARGS, "How many GPUs the driver has."},
    {"stop", ig_py_stop, METH_O, "Cancels the runs in a set, and empties it."},
    {"export", ig_py_export, METH_VARARGS, "Shares a GPU's memory as a DLPack capsule."},
    {"transfer", ig_py_transfer, METH_VARARGS, "Copies between a GPU's memory and an array."},
    {"address", ig_py_address, METH_O, "Where a GPU's memory lies."},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "ingot._native", .m_doc = "The ingot library.",
    .m_size = -1,          .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    import_array();
    ig_py_bridge = PyImport_ImportModule("ingot._bridge");
    if (!ig_py_bridge || !ig_py_set_up_interrupts()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    if (PyModule_AddStringConstant(module, "version", ig_version()) < 0 ||
        PyModule_AddFunctions(module, ig_py_network_functions) < 0 ||
        PyModule_AddFunctions(module, ig_py_tool_functions) < 0 || !ig_py_add_engine_type(module))
        Py_CLEAR(module);
    return module;
}
