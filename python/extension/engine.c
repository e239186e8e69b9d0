/* The type ingot._native.Engine, which describes itself in plain tuples. */
#include "extension.h"

#include <ingot/refit.h>
#include <ingot/tuning.h>

static PyTypeObject *engine_type;

static const ig_engine *engine_of(PyObject *self) {
    return ((ig_py_engine *)self)->engine;
}

PyObject *ig_py_list_of(const void *owner, size_t count, PyObject *(*item)(const void *, size_t)) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *value = item(owner, i);
        if (!value || PyList_SetItem(list, (Py_ssize_t)i, value) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *dimension(const void *port, size_t axis) {
    int64_t size = ig_port_dim(port, (int)axis);
    return size >= 0 ? PyLong_FromLongLong(size) : ig_py_text(ig_port_dim_name(port, (int)axis));
}

PyObject *ig_py_describe_port(const ig_port *port) {
    int rank = ig_port_rank(port);
    PyObject *shape = rank < 0 ? Py_NewRef(Py_None) : ig_py_list_of(port, (size_t)rank, dimension);
    return Py_BuildValue("NiNNNd", ig_py_text(ig_port_name(port)), (int)ig_port_dtype(port), shape,
                         PyBool_FromLong(ig_port_kind(port) == IG_SEQUENCE),
                         PyBool_FromLong(ig_port_is_optional(port)), (double)ig_port_scale(port));
}

static PyObject *input(const void *engine, size_t index) {
    return ig_py_describe_port(ig_engine_input(engine, index));
}

static PyObject *input_name(const void *engine, size_t index) {
    return ig_py_text(ig_port_name(ig_engine_input(engine, index)));
}

static PyObject *output(const void *engine, size_t index) {
    return ig_py_describe_port(ig_engine_output(engine, index));
}

static PyObject *origin(const void *layer, size_t index) {
    return ig_py_text(ig_layer_origin(layer, index));
}

static PyObject *describe_layer(const void *engine, size_t index) {
    const ig_layer *layer = ig_engine_layer(engine, index);
    size_t origins = 0;
    while (ig_layer_origin(layer, origins)) origins++;
    return Py_BuildValue("NNNNNsN", ig_py_text(ig_layer_name(layer)),
                         ig_py_text(ig_layer_type(layer)), ig_py_text(ig_layer_tactic(layer)),
                         ig_py_list_of(layer, origins, origin), ig_py_text(ig_layer_device(layer)),
                         ig_dtype_name(ig_layer_precision(layer)),
                         PyBool_FromLong(ig_layer_has_shared_scale(layer)));
}

static PyObject *output_error(const void *engine, size_t index) {
    return PyFloat_FromDouble(ig_engine_output_error(engine, index));
}

static PyObject *size_at(const void *dims, size_t axis) {
    return PyLong_FromLongLong(((const int64_t *)dims)[axis]);
}

static PyObject *profile_shape(PyObject *self, PyObject *arguments) {
    Py_ssize_t profile, index;
    int role;
    if (!PyArg_ParseTuple(arguments, "nni", &profile, &index, &role)) return NULL;
    const ig_engine *engine = engine_of(self);
    const int64_t *dims = ig_engine_profile_shape(engine, (size_t)profile, (size_t)index, role);
    if (!dims) Py_RETURN_NONE;
    size_t rank = (size_t)ig_port_rank(ig_engine_input(engine, (size_t)index));
    return ig_py_list_of(dims, rank, size_at);
}

static PyObject *profile_count(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(ig_engine_profile_count(engine_of(self)));
}

static PyObject *metadata_entry(const void *engine, size_t index) {
    return Py_BuildValue("NN", ig_py_text(ig_engine_metadata_key(engine, index)),
                         ig_py_text(ig_engine_metadata_value(engine, index)));
}

static PyObject *inputs(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ig_py_list_of(engine_of(self), ig_engine_input_count(engine_of(self)), input);
}

static PyObject *outputs(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ig_py_list_of(engine_of(self), ig_engine_output_count(engine_of(self)), output);
}

static PyObject *layers(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ig_py_list_of(engine_of(self), ig_engine_layer_count(engine_of(self)), describe_layer);
}

static PyObject *errors(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ig_py_list_of(engine_of(self), ig_engine_output_count(engine_of(self)), output_error);
}

static PyObject *metadata(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ig_py_list_of(engine_of(self), ig_engine_metadata_count(engine_of(self)),
                         metadata_entry);
}

static PyObject *property(PyObject *self, PyObject *arguments) {
    const char *key;
    if (!PyArg_ParseTuple(arguments, "s", &key)) return NULL;
    return ig_py_text(ig_engine_property(engine_of(self), key));
}

static PyObject *save(PyObject *self, PyObject *arguments) {
    const char *path;
    int stripped;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &stripped)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = (stripped ? ig_engine_save_stripped : ig_engine_save)(engine_of(self), path);
    PyEval_RestoreThread(thread);
    return ig_py_none(status);
}

static void *make_bytes(void *user, size_t size) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes = *(PyObject **)user = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    void *room = bytes ? PyBytes_AsString(bytes) : NULL;
    PyGILState_Release(gil);
    return room;
}

static PyObject *to_bytes(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *bytes = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = ig_engine_save_memory(engine_of(self), make_bytes, (void *)&bytes);
    PyEval_RestoreThread(thread);
    return ig_py_check(status) ? bytes : NULL;
}

static void destroy(PyObject *object) {
    ig_py_engine *self = (ig_py_engine *)object;
    for (size_t i = 0; i < self->idle_count; i++) ig_context_free(self->idle[i]);
    PyMem_Free(self->idle);
    ig_engine_free(self->engine);
    Py_XDECREF(self->input_names);
    PyObject_Free(self);
    Py_DECREF(engine_type);
}

PyObject *ig_py_wrap_engine(ig_engine *engine) {
    ig_py_engine *self = (ig_py_engine *)PyType_GenericAlloc(engine_type, 0);
    if (!self) {
        ig_engine_free(engine);
        return NULL;
    }
    self->engine = engine;
    self->input_names = ig_py_list_of(engine, ig_engine_input_count(engine), input_name);
    if (!self->input_names) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef methods[] = {
    {"run", ig_py_run, METH_O, "Runs on a dict of inputs, and returns the list of outputs."},
    {"run_into", ig_py_run_into, METH_VARARGS, "Runs, with a destination for each output."},
    {"device_memory", ig_py_device_memory, METH_VARARGS, "Allocates or borrows a GPU's memory."},
    {"compare", ig_py_compare, METH_VARARGS, "Runs beside the model as written."},
    {"save", save, METH_VARARGS, "Writes an engine file."},
    {"to_bytes", to_bytes, METH_NOARGS, "The contents of an engine file."},
    {"inputs", inputs, METH_NOARGS,
     "Lists (name, element type, shape, sequence, optional, scale)."},
    {"outputs", outputs, METH_NOARGS,
     "Lists (name, element type, shape, sequence, optional, scale)."},
    {"weights", ig_py_weights, METH_NOARGS, "Lists them as it does inputs."},
    {"layers", layers, METH_NOARGS,
     "Lists (name, type, tactic, origins, device, precision, shared scale)."},
    {"errors", errors, METH_NOARGS, "Lists each output's measured error, or -1."},
    {"profile_count", profile_count, METH_NOARGS, "How many profiles there are."},
    {"profile_shape", profile_shape, METH_VARARGS,
     "The shape for (profile, input, role), or None."},
    {"metadata", metadata, METH_NOARGS, "Lists (key, value)."},
    {"property", property, METH_VARARGS, "A property of the model or the engine, or None."},
    {0},
};

bool ig_py_add_engine_type(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, destroy}, {0}};
    static PyType_Spec spec = {
        .name = "ingot._native.Engine",
        .basicsize = sizeof(ig_py_engine),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    engine_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return engine_type && PyModule_AddType(module, engine_type) == 0;
}
