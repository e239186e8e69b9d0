/* ingot/refit.h, for ingot.refit and Engine.weights. */
#include "extension.h"

#include <ingot/refit.h>

/* `source` is an engine, or the bytes of a path. */
static bool open_refitter(PyObject *source, ig_refitter **refitter) {
    const char *path = PyBytes_Check(source) ? PyBytes_AsString(source) : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = path ? ig_refitter_open(path, refitter)
                            : ig_refitter_create(((ig_py_engine *)source)->engine, refitter);
    PyEval_RestoreThread(thread);
    return ig_py_check(status);
}

/* `weights` is a list of (name, element type, array). */
static bool set_weights(ig_refitter *refitter, PyObject *weights) {
    for (Py_ssize_t i = 0; i < PyList_Size(weights) && !PyErr_Occurred(); i++) {
        PyObject *item = PyList_GetItem(weights, i), *array;
        const char *name;
        int dtype;
        ig_py_view view = {0};
        if (PyArg_ParseTuple(item, "siO", &name, &dtype, &array) &&
            ig_py_view_of(array, dtype, PyTuple_GetItem(item, 0), &view))
            ig_py_check(
                ig_refitter_set_weight(refitter, name, dtype, view.rank, view.dims, view.data));
        Py_XDECREF(view.owner);
    }
    return !PyErr_Occurred();
}

bool ig_py_refit(PyObject *source, PyObject *weights, const ig_options *options,
                 ig_engine **engine) {
    ig_refitter *refitter;
    if (!open_refitter(source, &refitter)) return false;
    bool given = PyBytes_Check(weights)
                     ? ig_py_check(ig_refitter_read_model(refitter, PyBytes_AsString(weights)))
                     : set_weights(refitter, weights);
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = given ? ig_refitter_build(refitter, options, engine) : IG_OK;
    ig_refitter_free(refitter);
    PyEval_RestoreThread(thread);
    return ig_py_check(status) && given;
}

static PyObject *weight(const void *refitter, size_t index) {
    return ig_py_describe_port(ig_refitter_weight(refitter, index));
}

PyObject *ig_py_weights(PyObject *self, PyObject *Py_UNUSED(unused)) {
    ig_refitter *refitter;
    if (!open_refitter(self, &refitter)) return NULL;
    PyObject *list = ig_py_list_of(refitter, ig_refitter_weight_count(refitter), weight);
    ig_refitter_free(refitter);
    return list;
}
