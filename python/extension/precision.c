/* The options that concern types. */
#include "extension.h"

#include <ingot/precision.h>

static bool mark_tensors(ig_options *options, PyObject *names) {
    for (Py_ssize_t i = 0; i < PyList_Size(names); i++) {
        const char *name;
        if (!PyArg_Parse(PyList_GetItem(names, i), "s", &name) ||
            !ig_py_check(ig_options_mark_tensor(options, name)))
            return false;
    }
    return true;
}

bool ig_py_set_precision(ig_options *options, PyObject *settings) {
    PyObject *marked;
    int marks_unfused;
    if (!PyArg_ParseTuple(settings, "O!p", &PyList_Type, &marked, &marks_unfused)) return false;
    ig_options_mark_unfused_tensors(options, marks_unfused);
    return mark_tensors(options, marked);
}
