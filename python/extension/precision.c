/* The options that concern types, and calibration data from an iterator or a folder. */
#include "extension.h"

#include "tools/data_folder.h"

/* ---- Calibration data ---- */

/* Turns the pending exception into a status, to which the library adds which sample it was. */
static ig_status take_exception(void) {
    PyObject *type, *value, *traceback;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return ig_feed_error(NULL);
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = PyObject_Str(value);
    ig_status status = ig_feed_error(text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL);
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return status;
}

static ig_status feed_value(ig_feed *feed, size_t index, PyObject *name, PyObject *value) {
    ig_dtype dtype = ig_port_dtype(ig_feed_input(feed, index));
    ig_py_view view = {0};
    ig_status status = ig_py_view_of(value, dtype, name, &view)
                           ? ig_feed_set_input(feed, index, dtype, view.rank, view.dims, view.data)
                           : take_exception();
    Py_XDECREF(view.owner);
    return status;
}

static PyObject *input_names(const ig_feed *feed) {
    PyObject *names = PyList_New((Py_ssize_t)ig_feed_input_count(feed));
    for (size_t i = 0; names && i < ig_feed_input_count(feed); i++) {
        PyObject *name = ig_py_text(ig_port_name(ig_feed_input(feed, i)));
        if (!name || PyList_SetItem(names, (Py_ssize_t)i, name) < 0) Py_CLEAR(names);
    }
    return names;
}

static ig_status feed_sample(ig_feed *feed, PyObject *sample) {
    PyObject *names = input_names(feed);
    PyObject *values =
        names ? PyObject_CallMethod(ig_py_bridge, "sample", "OO", sample, names) : NULL;
    ig_status status = values ? IG_OK : take_exception();
    for (Py_ssize_t i = 0; values && !status && i < PyList_Size(values); i++)
        if (PyList_GetItem(values, i) != Py_None)
            status =
                feed_value(feed, (size_t)i, PyList_GetItem(names, i), PyList_GetItem(values, i));
    Py_XDECREF(values);
    Py_XDECREF(names);
    return status;
}

/* An exception from the iterator itself stays set, and ends the build. */
static ig_status supply(void *iterator, ig_feed *feed) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *sample = PyIter_Next(iterator);
    ig_status status = sample             ? feed_sample(feed, sample)
                       : PyErr_Occurred() ? ig_feed_error(NULL)
                                          : IG_OK;
    Py_XDECREF(sample);
    PyGILState_Release(gil);
    return status;
}

typedef struct folder_request {
    ig_arena *arena;
    ig_options *options;
    const char *path;
} folder_request;

static ig_status use_folder(void *argument) {
    const folder_request *r = argument;
    return ig_use_data_folder(r->arena, r->options, r->path);
}

static bool set_data(ig_options *options, ig_arena *arena, PyObject *data) {
    if (PyBytes_Check(data))
        return ig_py_check(
            ig_protect(use_folder, &(folder_request){arena, options, PyBytes_AsString(data)}));
    if (data != Py_None) ig_options_set_calibration_data(options, supply, data);
    return true;
}

/* ---- The other options ---- */

static bool mark_tensors(ig_options *options, PyObject *names) {
    for (Py_ssize_t i = 0; i < PyList_Size(names); i++) {
        const char *name;
        if (!PyArg_Parse(PyList_GetItem(names, i), "s", &name) ||
            !ig_py_check(ig_options_mark_tensor(options, name)))
            return false;
    }
    return true;
}

/* `demands` is a list of (node, element type, whether it is of the output). */
static bool set_demands(ig_options *options, PyObject *demands) {
    for (Py_ssize_t i = 0; i < PyList_Size(demands); i++) {
        const char *node;
        int dtype, of_output;
        if (!PyArg_ParseTuple(PyList_GetItem(demands, i), "sip", &node, &dtype, &of_output) ||
            !ig_py_check(of_output ? ig_options_set_layer_output_type(options, node, dtype)
                                   : ig_options_set_layer_precision(options, node, dtype)))
            return false;
    }
    return true;
}

/* The types are arrays of C ints. */
static bool set_bindings(ig_options *options, PyArrayObject *inputs, PyArrayObject *outputs) {
    return ig_py_check(ig_options_set_input_types(options, (size_t)PyArray_SIZE(inputs),
                                                  PyArray_DATA(inputs))) &&
           ig_py_check(ig_options_set_output_types(options, (size_t)PyArray_SIZE(outputs),
                                                   PyArray_DATA(outputs)));
}

bool ig_py_set_precision(ig_options *options, ig_arena *arena, PyObject *settings) {
    PyObject *marked, *demands, *data;
    PyArrayObject *inputs, *outputs;
    int marks_unfused, bf16, int8, strict, method;
    double max_error, percentile;
    const char *cache;
    if (!PyArg_ParseTuple(settings, "ppdOyidO!pO!O!O!p", &bf16, &int8, &max_error, &data, &cache,
                          &method, &percentile, &PyList_Type, &demands, &strict, &PyArray_Type,
                          &inputs, &PyArray_Type, &outputs, &PyList_Type, &marked, &marks_unfused))
        return false;
    ig_options_set_bf16(options, bf16);
    ig_options_set_int8(options, int8);
    ig_options_set_strict_types(options, strict);
    ig_options_mark_unfused_tensors(options, marks_unfused);
    return ig_py_check(ig_options_set_max_error(options, max_error)) &&
           ig_py_check(ig_options_set_calibration(options, method, percentile)) &&
           ig_py_check(ig_options_set_calibration_cache(options, *cache ? cache : NULL)) &&
           set_data(options, arena, data) && set_demands(options, demands) &&
           set_bindings(options, inputs, outputs) && mark_tensors(options, marked);
}
