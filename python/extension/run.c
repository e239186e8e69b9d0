/* One run of an engine: a context from its pool, inputs bound, outputs collected. */
#include "extension.h"

#include <signal.h>
#include <stdatomic.h>

/* ---- Ctrl-C ----
 * Python's handler only notes a signal for the main thread's next bytecode, which an endless run
 * never reaches. So while that thread runs an engine, a handler in front cancels the run. */

static unsigned long main_thread;
static _Atomic(ig_context *) interruptible;
static struct sigaction usual_action;

bool ig_py_set_up_interrupts(void) {
    sigaction(SIGINT, NULL, &usual_action);
    PyObject *identity = PyObject_CallMethod(ig_py_bridge, "main_thread", NULL);
    if (!identity) return false;
    main_thread = PyLong_AsUnsignedLong(identity);
    Py_DECREF(identity);
    return !PyErr_Occurred();
}

static void on_interrupt(int number, siginfo_t *info, void *machine) {
    if (usual_action.sa_handler == SIG_IGN) return;
    if (usual_action.sa_handler == SIG_DFL) {
        sigaction(number, &usual_action, NULL);
        raise(number);
        return;
    }
    if (usual_action.sa_flags & SA_SIGINFO)
        usual_action.sa_sigaction(number, info, machine);
    else
        usual_action.sa_handler(number);
    ig_context *context = interruptible;
    if (context) ig_context_cancel(context);
}

static ig_status run_interruptibly(ig_context *context) {
    /* A log handler may run an engine inside a run. */
    if (PyThread_get_thread_ident() != main_thread || interruptible) return ig_context_run(context);
    struct sigaction action = {.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    interruptible = context;
    sigaction(SIGINT, &action, &usual_action);
    ig_status status = ig_context_run(context);
    sigaction(SIGINT, &usual_action, NULL);
    interruptible = NULL;
    return status;
}

static bool prepare(ig_context *context) {
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = ig_context_prepare(context);
    PyEval_RestoreThread(thread);
    return ig_py_check(status);
}

/* Starts again if the program's own handler for Ctrl-C raises nothing. */
static bool execute(ig_context *context) {
    while (PyErr_CheckSignals() == 0) {
        PyThreadState *thread = PyEval_SaveThread();
        ig_status status = run_interruptibly(context);
        PyEval_RestoreThread(thread);
        if (!status || ig_status_code(status) != IG_CANCELLED) return ig_py_check(status);
        ig_status_free(status);
    }
    return false;
}

/* ---- Inputs ---- */

typedef struct binding {
    ig_context *context;
    size_t index;
    const ig_port *port;
    PyObject *name;
    PyObject *held; /* a list that keeps the run's input data alive */
} binding;

static bool hold_view(const binding *b, PyObject *value, ig_py_view *view) {
    if (!ig_py_view_of(value, ig_port_dtype(b->port), b->name, view)) return false;
    bool held = PyList_Append(b->held, view->owner) == 0;
    Py_DECREF(view->owner);
    return held;
}

static bool bind_tensor(const binding *b, PyObject *value) {
    ig_py_view view;
    return hold_view(b, value, &view) &&
           ig_py_check(ig_context_set_input(b->context, b->index, ig_port_dtype(b->port), view.rank,
                                            view.dims, view.data));
}

static bool bind_sequence(const binding *b, PyObject *value) {
    if (!PyList_Check(value) && !PyTuple_Check(value))
        return ig_py_refuse("input %R is a %R, expected a list of arrays", b->name, Py_TYPE(value));
    PyObject *items = PySequence_Tuple(value);
    if (!items) return false;
    size_t length = (size_t)PyTuple_Size(items);
    bool bound = ig_py_check(ig_context_set_input_sequence(b->context, b->index, length));
    for (size_t i = 0; bound && i < length; i++) {
        ig_py_view view;
        bound =
            hold_view(b, PyTuple_GetItem(items, (Py_ssize_t)i), &view) &&
            ig_py_check(ig_context_set_input_item(b->context, b->index, i, ig_port_dtype(b->port),
                                                  view.rank, view.dims, view.data));
    }
    Py_DECREF(items);
    return bound;
}

static bool bind_input(const binding *b, PyObject *value) {
    if (value == Py_None && ig_port_is_optional(b->port))
        return ig_py_check(ig_context_unset_input(b->context, b->index));
    if (value == Py_None) return ig_py_refuse("input %R is missing", b->name);
    return ig_port_kind(b->port) == IG_SEQUENCE ? bind_sequence(b, value) : bind_tensor(b, value);
}

static bool check_names(const ig_py_engine *self, PyObject *feeds) {
    Py_ssize_t known = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(self->input_names); i++)
        known += PyDict_GetItem(feeds, PyList_GetItem(self->input_names, i)) != NULL;
    if (known == PyDict_Size(feeds)) return true;
    PyObject *name;
    for (Py_ssize_t position = 0; PyDict_Next(feeds, &position, &name, NULL);) {
        int found = PySequence_Contains(self->input_names, name);
        if (found < 0) return false;
        if (!found)
            return ig_py_refuse("there is no input %R; the inputs are %R", name, self->input_names);
    }
    return true;
}

static bool bind_inputs(const ig_py_engine *self, ig_context *context, PyObject *feeds,
                        PyObject *held) {
    size_t count = ig_engine_input_count(self->engine);
    for (size_t i = 0; i < count; i++) {
        PyObject *name = PyList_GetItem(self->input_names, (Py_ssize_t)i);
        binding b = {context, i, ig_engine_input(self->engine, i), name, held};
        PyObject *value = PyDict_GetItem(feeds, name);
        value = Py_NewRef(value ? value : Py_None);
        bool bound = bind_input(&b, value);
        Py_DECREF(value);
        if (!bound) return false;
    }
    return true;
}

/* ---- Outputs ---- */

/* Has the run write into a new array if the output's shape is known already; else gives None. */
static PyObject *bind_output(ig_context *context, size_t index) {
    const ig_tensor *planned = ig_context_output(context, index);
    bool direct = planned && ig_py_is_plain(planned);
    PyObject *array = direct ? ig_py_empty_like(planned) : Py_NewRef(Py_None);
    if (!array) return NULL;
    void *data = direct ? PyArray_DATA((PyArrayObject *)array) : NULL;
    size_t capacity = direct ? ig_tensor_bytes(planned) : 0;
    if (!ig_py_check(ig_context_set_output(context, index, data, capacity))) Py_CLEAR(array);
    return array;
}

static bool bind_outputs(ig_context *context, PyObject *outputs) {
    for (Py_ssize_t i = 0; i < PyList_Size(outputs); i++) {
        PyObject *array = bind_output(context, (size_t)i);
        if (!array || PyList_SetItem(outputs, i, array) < 0) return false;
    }
    return true;
}

static bool copy_other_outputs(const ig_context *context, PyObject *outputs) {
    for (Py_ssize_t i = 0; i < PyList_Size(outputs); i++) {
        if (PyList_GetItem(outputs, i) != Py_None) continue;
        PyObject *value = ig_py_value_of(ig_context_output(context, (size_t)i));
        if (!value || PyList_SetItem(outputs, i, value) < 0) return false;
    }
    return true;
}

/* ---- Running ---- */

static ig_context *take_context(ig_py_engine *self) {
    if (self->idle_count) return self->idle[--self->idle_count];
    ig_context **idle = PyMem_Realloc(self->idle, (self->context_count + 1) * sizeof(*idle));
    if (!idle) {
        PyErr_NoMemory();
        return NULL;
    }
    self->idle = idle;
    self->context_count++;
    ig_context *context = NULL;
    return ig_py_check(ig_context_create(self->engine, &context)) ? context : NULL;
}

static PyObject *run_on(const ig_py_engine *self, ig_context *context, PyObject *feeds) {
    PyObject *held = PyList_New(0);
    PyObject *outputs = held ? PyList_New((Py_ssize_t)ig_engine_output_count(self->engine)) : NULL;
    bool done = outputs && bind_inputs(self, context, feeds, held) && prepare(context) &&
                bind_outputs(context, outputs) && execute(context) &&
                copy_other_outputs(context, outputs);
    Py_XDECREF(held);
    if (!done) Py_CLEAR(outputs);
    return outputs;
}

static PyObject *run_dict(ig_py_engine *self, PyObject *feeds) {
    ig_context *context = check_names(self, feeds) ? take_context(self) : NULL;
    if (!context) return NULL;
    PyObject *outputs = run_on(self, context, feeds);
    self->idle[self->idle_count++] = context;
    return outputs;
}

PyObject *ig_py_run(PyObject *self, PyObject *feeds) {
    PyObject *dict = PyDict_Check(feeds) ? Py_NewRef(feeds)
                                         : PyObject_CallMethod(ig_py_bridge, "feeds", "(O)", feeds);
    if (!dict) return NULL;
    PyObject *outputs = run_dict((ig_py_engine *)self, dict);
    Py_DECREF(dict);
    return outputs;
}
