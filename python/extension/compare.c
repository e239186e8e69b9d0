/* The method Engine.compare, whose result is plain tuples. */
#include "extension.h"

#include "tools/comparison.h"

typedef struct job {
    ig_arena arena;
    ig_comparison_request request;
    ig_comparison result;
    ig_lines lines;
} job;

static ig_status run_job(void *argument) {
    job *j = argument;
    IG_TRY(ig_compare_engine(&j->arena, &j->request, &j->result));
    j->lines = ig_describe_comparison(&j->arena, &j->result, false);
    return IG_OK;
}

static PyObject *finding(const void *findings, size_t index) {
    const ig_finding *f = (const ig_finding *)findings + index;
    const ig_difference *d = &f->difference;
    return Py_BuildValue("NNNNsNdd(dd)(dd)LLNN", ig_py_text(f->tensor), ig_py_text(f->node),
                         ig_py_text(f->node_type), ig_py_text(f->layer),
                         ig_dtype_name(f->precision), PyBool_FromLong(d->diverges), d->error,
                         d->largest, d->found.low, d->found.high, d->expected.low, d->expected.high,
                         (long long)d->overflows, (long long)d->nans, PyBool_FromLong(d->shrunken),
                         ig_py_text(d->remarks));
}

static PyObject *optional_finding(const ig_finding *f) {
    return f ? finding(f, 0) : Py_NewRef(Py_None);
}

static PyObject *line(const void *lines, size_t index) {
    return ig_py_text(((const char *const *)lines)[index]);
}

static PyObject *compare(job *j) {
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = ig_protect(run_job, j);
    PyEval_RestoreThread(thread);
    if (!ig_py_check(status)) return NULL;
    const ig_comparison *c = &j->result;
    return Py_BuildValue("NdNNNNddN", PyBool_FromLong(c->passed), c->tolerance,
                         ig_py_list_of(c->outputs.items, c->outputs.count, finding),
                         ig_py_list_of(c->tensors.items, c->tensors.count, finding),
                         optional_finding(c->first_divergent), optional_finding(c->first_broken),
                         c->model_ms, c->engine_ms,
                         ig_py_list_of(j->lines.items, j->lines.count, line));
}

/* `held` keeps its data alive. */
static bool view_output(const ig_port *port, PyObject *value, PyObject *held, ig_tensor *tensor) {
    PyObject *name = ig_py_text(ig_port_name(port));
    ig_py_view view = {0};
    bool viewed = name && ig_py_view_of(value, ig_port_dtype(port), name, &view) &&
                  PyList_Append(held, view.owner) == 0 &&
                  ig_py_check(ig_check_dims(view.rank, view.dims));
    Py_XDECREF(name);
    Py_XDECREF(view.owner);
    if (!viewed) return false;
    *tensor = ig_tensor_of(ig_port_dtype(port), view.rank, view.dims);
    tensor->data = (void *)view.data;
    return true;
}

/* `expected` has an array or None for each output. */
static PyObject *compare_with_saved(job *j, PyObject *expected, PyObject *held) {
    size_t count = ig_engine_output_count(j->request.engine);
    ig_tensor *tensors = PyMem_Calloc(count + 1, sizeof *tensors);
    const ig_tensor **saved = PyMem_Calloc(count + 1, sizeof *saved);
    bool ready = (tensors && saved) || PyErr_NoMemory();
    for (size_t i = 0; ready && i < count; i++) {
        PyObject *value = PyList_GetItem(expected, (Py_ssize_t)i);
        if (value == Py_None) continue;
        saved[i] = &tensors[i];
        ready =
            value && view_output(ig_engine_output(j->request.engine, i), value, held, &tensors[i]);
    }
    j->request.saved = saved;
    PyObject *result = ready ? compare(j) : NULL;
    PyMem_Free(saved);
    PyMem_Free(tensors);
    return result;
}

PyObject *ig_py_compare(PyObject *self, PyObject *arguments) {
    ig_py_engine *engine = (ig_py_engine *)self;
    job j = {.request = {.engine = engine->engine, .run = ig_py_run_released}};
    PyObject *feeds, *expected, *result = NULL;
    int speed;
    if (!PyArg_ParseTuple(arguments, "OOdp", &feeds, &expected, &j.request.tolerance, &speed))
        return NULL;
    j.request.speed = speed;
    ig_context *context = NULL;
    PyObject *held = PyList_New(0);
    if (held && (feeds == Py_None || (ig_py_check(ig_context_create(engine->engine, &context)) &&
                                      ig_py_bind_feeds(engine, context, feeds, held)))) {
        j.request.inputs = context;
        result = expected == Py_None ? compare(&j) : compare_with_saved(&j, expected, held);
    }
    ig_arena_free(&j.arena);
    ig_context_free(context);
    Py_XDECREF(held);
    return result;
}
