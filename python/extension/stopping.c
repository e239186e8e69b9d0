/* Stopping runs through their RunOptions, whose `_running` is a set of the contexts in use. The GIL
 * keeps a context from moving on to another run while it is being cancelled. */
#include "extension.h"

static const char CONTEXT_CAPSULE[] = "ingot.context";

bool ig_py_make_stoppable(ig_py_stoppable *run, ig_context *context, PyObject *options) {
    run->running = PyObject_GetAttrString(options, "_running");
    run->context = run->running ? PyCapsule_New(context, CONTEXT_CAPSULE, NULL) : NULL;
    if (!run->context || PySet_Add(run->running, run->context) < 0) return false;
    /* Only now, or it could be set between the two. */
    PyObject *terminate = PyObject_GetAttrString(options, "terminate");
    int refused = terminate ? PyObject_IsTrue(terminate) : -1;
    Py_XDECREF(terminate);
    return refused == 0 || (refused > 0 && PySet_Discard(run->running, run->context) >= 0);
}

bool ig_py_may_go_on(const ig_py_stoppable *run) {
    if (!run->context || PySet_Contains(run->running, run->context) > 0) return true;
    return ig_py_check(ig_fail(IG_CANCELLED, "the run's options say to terminate"));
}

void ig_py_end_stoppable(ig_py_stoppable *run) {
    if (run->context) PySet_Discard(run->running, run->context);
    Py_CLEAR(run->context);
    Py_CLEAR(run->running);
}

PyObject *ig_py_stop(PyObject *module, PyObject *running) {
    (void)module;
    while (PySet_Size(running) > 0) {
        PyObject *capsule = PySet_Pop(running);
        ig_context *context = PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE);
        Py_DECREF(capsule);
        if (!context) return NULL;
        ig_context_cancel(context);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
