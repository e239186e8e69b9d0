/* One run of an engine: a context from its pool, inputs bound, outputs collected. */
#include "extension.h"

/* ---- Inputs ---- */

/* CUDA's name for the default stream, which DLPack shares. */
#define DEFAULT_STREAM ((void *)1)

typedef struct run {
    ig_py_engine *engine;
    ig_context *context;
    PyObject *held; /* a list that keeps the data of inputs and outputs alive */
    void *stream;
    /* For each output: the caller's array, on the host or the GPU; None for a new array; or True
     * for a new one on the GPU. NULL is None for all. */
    PyObject *destinations;
    PyObject *options; /* a RunOptions, or NULL */
} run;

/* Consumes the view's owner. */
static bool hold(const run *r, const ig_py_view *view) {
    bool held = PyList_Append(r->held, view->owner) == 0;
    Py_DECREF(view->owner);
    return held;
}

/* Afterwards the view has an owner only if the value is on the GPU. */
static bool hold_device_view(const run *r, PyObject *value, const ig_port *port, PyObject *name,
                             bool is_written, ig_py_view *view) {
    if (!ig_py_device_view_of(r->engine, value, ig_port_dtype(port), name, r->stream, is_written,
                              view))
        return false;
    return !view->owner ||
           (hold(r, view) && ig_py_check(ig_context_set_stream(r->context, r->stream)));
}

typedef struct binding {
    const run *run;
    ig_context *context;
    size_t index;
    const ig_port *port;
    PyObject *name;
} binding;

static bool hold_view(const binding *b, PyObject *value, ig_py_view *view) {
    return ig_py_view_of(value, ig_port_dtype(b->port), b->name, view) && hold(b->run, view);
}

static bool bind_tensor(const binding *b, PyObject *value) {
    ig_py_view view;
    if (!hold_device_view(b->run, value, b->port, b->name, false, &view)) return false;
    if (view.owner)
        return ig_py_check(ig_context_set_device_input(b->context, b->index, ig_port_dtype(b->port),
                                                       view.rank, view.dims, view.data));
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

static bool bind_inputs(const run *r, PyObject *feeds) {
    const ig_py_engine *self = r->engine;
    size_t count = ig_engine_input_count(self->engine);
    for (size_t i = 0; i < count; i++) {
        PyObject *name = PyList_GetItem(self->input_names, (Py_ssize_t)i);
        binding b = {r, r->context, i, ig_engine_input(self->engine, i), name};
        PyObject *value = PyDict_GetItem(feeds, name);
        value = Py_NewRef(value ? value : Py_None);
        bool bound = bind_input(&b, value);
        Py_DECREF(value);
        if (!bound) return false;
    }
    return true;
}

bool ig_py_bind_feeds(ig_py_engine *engine, ig_context *context, PyObject *feeds, PyObject *held) {
    run r = {engine, context, held, .stream = DEFAULT_STREAM};
    return check_names(engine, feeds) && bind_inputs(&r, feeds);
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

static PyObject *destination_of(const run *r, size_t index) {
    return r->destinations ? PyList_GetItem(r->destinations, (Py_ssize_t)index) : Py_None;
}

static bool view_destination(const run *r, const ig_port *port, PyObject *array, ig_py_view *view) {
    PyObject *name = ig_py_text(ig_port_name(port));
    bool viewed = name && hold_device_view(r, array, port, name, true, view) &&
                  (view->owner || ig_py_writable_view_of(array, ig_port_dtype(port), name, view));
    Py_XDECREF(name);
    return viewed;
}

/* `output` is NULL while its shape depends on data. */
static bool check_shape(const ig_port *port, const ig_py_view *view, const ig_tensor *output) {
    size_t size = (size_t)view->rank * sizeof *view->dims;
    if (!output || (ig_tensor_kind(output) == IG_TENSOR && view->rank == ig_tensor_rank(output) &&
                    !memcmp(view->dims, ig_tensor_dims(output), size)))
        return true;
    return ig_py_refuse("the array for output '%s' has another shape than the output",
                        ig_port_name(port));
}

static bool bind_destination(const run *r, size_t index, PyObject *array) {
    const ig_port *port = ig_engine_output(r->engine->engine, index);
    ig_py_view view;
    if (!view_destination(r, port, array, &view) ||
        !check_shape(port, &view, ig_context_output(r->context, index)))
        return false;
    size_t capacity = (size_t)ig_dtype_bits(ig_port_dtype(port)) / 8;
    for (int axis = 0; axis < view.rank; axis++) capacity *= (size_t)view.dims[axis];
    return ig_py_check((view.owner ? ig_context_set_device_output : ig_context_set_output)(
        r->context, index, (void *)view.data, capacity));
}

/* As bind_output, on the GPU. */
static PyObject *bind_device_output(const run *r, size_t index) {
    const ig_port *port = ig_engine_output(r->engine->engine, index);
    if (ig_dtype_bits(ig_port_dtype(port)) < 8) {
        ig_py_refuse("output '%s' is packed, so it can go only to the host", ig_port_name(port));
        return NULL;
    }
    const ig_tensor *planned = ig_context_output(r->context, index);
    bool direct = planned && ig_py_is_plain(planned);
    void *data = NULL;
    PyObject *array =
        direct ? ig_py_device_array_like(r->engine, planned, &data) : Py_NewRef(Py_None);
    size_t capacity = direct ? ig_tensor_bytes(planned) : 0;
    if (array && !ig_py_check(ig_context_set_device_output(r->context, index, data, capacity)))
        Py_CLEAR(array);
    return array;
}

/* Gives None if the output's array can be made, or its shape checked, only after the run. */
static PyObject *bind_any_output(const run *r, size_t index) {
    PyObject *destination = destination_of(r, index);
    if (!destination) return NULL;
    if (destination == Py_None) return bind_output(r->context, index);
    if (destination == Py_True) return bind_device_output(r, index);
    bool planned = ig_context_output(r->context, index) != NULL;
    if (!bind_destination(r, index, destination)) return NULL;
    return Py_NewRef(planned ? destination : Py_None);
}

static bool bind_outputs(const run *r, PyObject *outputs) {
    for (size_t i = 0; i < (size_t)PyList_Size(outputs); i++) {
        PyObject *array = bind_any_output(r, i);
        if (!array || PyList_SetItem(outputs, (Py_ssize_t)i, array) < 0) return false;
    }
    return true;
}

static PyObject *copy_on_device(const run *r, const ig_tensor *tensor) {
    if (ig_tensor_kind(tensor) == IG_NONE) Py_RETURN_NONE;
    void *data;
    PyObject *array = ig_py_device_array_like(r->engine, tensor, &data);
    if (array && !ig_py_check(ig_device_copy(r->engine->engine, IG_WITHIN_DEVICE, data,
                                             ig_tensor_data(tensor), ig_tensor_bytes(tensor))))
        Py_CLEAR(array);
    return array;
}

static PyObject *late_output(const run *r, size_t index) {
    const ig_tensor *tensor = ig_context_output(r->context, index);
    PyObject *destination = destination_of(r, index);
    if (destination == Py_None) return ig_py_value_of(tensor);
    if (destination == Py_True) return copy_on_device(r, tensor);
    const ig_port *port = ig_engine_output(r->engine->engine, index);
    ig_py_view view;
    bool fits = view_destination(r, port, destination, &view) && check_shape(port, &view, tensor);
    return fits ? Py_NewRef(destination) : NULL;
}

static bool collect_late_outputs(const run *r, PyObject *outputs) {
    for (Py_ssize_t i = 0; i < PyList_Size(outputs); i++) {
        if (PyList_GetItem(outputs, i) != Py_None) continue;
        PyObject *value = late_output(r, (size_t)i);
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

static PyObject *run_in_context(run *r, PyObject *feeds) {
    Py_ssize_t count = (Py_ssize_t)ig_engine_output_count(r->engine->engine);
    r->held = PyList_New(0);
    PyObject *outputs = r->held ? PyList_New(count) : NULL;
    ig_py_stoppable stoppable = {0};
    bool done = outputs && bind_inputs(r, feeds) && ig_py_prepare(r->context) &&
                bind_outputs(r, outputs) &&
                (!r->options || ig_py_make_stoppable(&stoppable, r->context, r->options)) &&
                ig_py_execute(r->context, &stoppable) && collect_late_outputs(r, outputs);
    ig_py_end_stoppable(&stoppable);
    Py_XDECREF(r->held);
    /* The caller may destroy a stream of its own. */
    if (r->stream != DEFAULT_STREAM) ig_status_free(ig_context_set_stream(r->context, NULL));
    if (!done) Py_CLEAR(outputs);
    return outputs;
}

static PyObject *run_dict(run *r, PyObject *feeds) {
    ig_py_engine *self = r->engine;
    r->context = check_names(self, feeds) ? take_context(self) : NULL;
    if (!r->context) return NULL;
    PyObject *outputs = run_in_context(r, feeds);
    self->idle[self->idle_count++] = r->context;
    return outputs;
}

static PyObject *run_mapping(run *r, PyObject *feeds) {
    PyObject *dict = PyDict_Check(feeds) ? Py_NewRef(feeds)
                                         : PyObject_CallMethod(ig_py_bridge, "feeds", "(O)", feeds);
    if (!dict) return NULL;
    PyObject *outputs = run_dict(r, dict);
    Py_DECREF(dict);
    return outputs;
}

PyObject *ig_py_run(PyObject *self, PyObject *feeds) {
    return run_mapping(&(run){.engine = (ig_py_engine *)self, .stream = DEFAULT_STREAM}, feeds);
}

PyObject *ig_py_run_into(PyObject *self, PyObject *arguments) {
    run r = {.engine = (ig_py_engine *)self};
    PyObject *feeds;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "OO!K|O", &feeds, &PyList_Type, &r.destinations, &stream,
                          &r.options))
        return NULL;
    if (r.options == Py_None) r.options = NULL;
    r.stream = stream ? (void *)(uintptr_t)stream : DEFAULT_STREAM;
    return run_mapping(&r, feeds);
}
