/* What ingot.check, ingot.inspect and ingot.simplify call. Their results are plain containers. */
#include "extension.h"

#include "tools/check.h"
#include "tools/handles.h"
#include "tools/inspect.h"
#include "tools/simplify/simplify.h"

typedef struct job {
    ig_arena arena;
    const char *path, *device, *output;
    PyObject *shapes; /* a list of (input name, int64 array) */
    ig_remarks remarks;
    ig_contents contents;
    ig_simplification simplification;
    const char *excuse;
} job;

/* Does the work without the GIL, and frees what it made once that has been described. */
static PyObject *perform(job *j, ig_status (*work)(void *), PyObject *(*describe)(const job *)) {
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = ig_protect(work, j);
    PyEval_RestoreThread(thread);
    PyObject *result = ig_py_check(status) ? describe(j) : NULL;
    ig_arena_free(&j->arena);
    return result;
}

static PyObject *remark(const void *remarks, size_t index) {
    const ig_remark *r = (const ig_remark *)remarks + index;
    return Py_BuildValue("sNNN", ig_remark_kind_name(r->kind), ig_py_text(r->subject),
                         ig_py_text(r->text), ig_py_text(r->remedy));
}

/* ---- Checking ---- */

static ig_status run_check(void *argument) {
    job *j = argument;
    ig_options **options = ig_options_slot(&j->arena);
    IG_TRY(ig_options_create(options));
    IG_TRY(ig_options_set_optimization_level(*options, 0));
    if (j->device) IG_TRY(ig_options_set_device(*options, j->device));
    return ig_check_model(&j->arena, j->path, *options, &j->remarks);
}

static PyObject *describe_remarks(const job *j) {
    return ig_py_list_of(j->remarks.items, j->remarks.count, remark);
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job j = {0};
    if (!PyArg_ParseTuple(arguments, "yz", &j.path, &j.device)) return NULL;
    return perform(&j, run_check, describe_remarks);
}

/* ---- Inspecting ---- */

static ig_status run_inspection(void *argument) {
    job *j = argument;
    return ig_inspect_file(&j->arena, j->path, &j->contents);
}

static PyObject *named_type(const void *ports, size_t index) {
    const ig_named_type *port = (const ig_named_type *)ports + index;
    return Py_BuildValue("NN", ig_py_text(port->name), ig_py_text(port->type));
}

static PyObject *tally(const void *counts, size_t index) {
    const ig_tally_entry *entry = ((const ig_counts *)counts)->items[index];
    return Py_BuildValue("NL", ig_py_text(entry->name), (long long)entry->count);
}

static PyObject *target(const void *plans, size_t index) {
    return ig_py_text(((const ig_plan_summary *)plans)[index].target);
}

static PyObject *error(const void *errors, size_t index) {
    const ig_error_summary *e = (const ig_error_summary *)errors + index;
    return Py_BuildValue("Nd", ig_py_text(e->output), e->error);
}

static PyObject *text(const void *texts, size_t index) {
    return ig_py_text(((const char *const *)texts)[index]);
}

static PyObject *describe_contents(const job *j) {
    const ig_contents *c = &j->contents;
    return Py_BuildValue(
        "(NNNNNN)LdNNsNz", ig_py_list_of(c->inputs.items, c->inputs.count, named_type),
        ig_py_list_of(c->outputs.items, c->outputs.count, named_type),
        ig_py_list_of(&c->opsets, c->opsets.count, tally),
        ig_py_list_of(&c->operators, c->operators.count, tally),
        ig_py_list_of(&c->weights, c->weights.count, tally),
        ig_py_list_of(c->errors.items, c->errors.count, error), (long long)c->weight_bytes,
        c->operations, ig_py_list_of(c->plans.items, c->plans.count, target),
        ig_py_list_of((const void *)c->missing_data.items, c->missing_data.count, text),
        ig_kind_of_file(c), ig_py_text(c->producer), c->warning);
}

static PyObject *inspect(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job j = {0};
    if (!PyArg_ParseTuple(arguments, "y", &j.path)) return NULL;
    return perform(&j, run_inspection, describe_contents);
}

/* ---- Simplifying ---- */

/* Needs the GIL. */
static ig_status read_shapes(void *argument) {
    job *j = argument;
    for (Py_ssize_t i = 0; i < PyList_Size(j->shapes); i++) {
        ig_fixed_shape fixed;
        PyArrayObject *dims;
        if (!PyArg_ParseTuple(PyList_GetItem(j->shapes, i), "sO!", &fixed.input, &PyArray_Type,
                              &dims))
            return ig_fail(IG_BAD_ARGUMENT, "a shape needs an input's name");
        fixed.shape.rank = (int)PyArray_SIZE(dims);
        IG_TRY(ig_check_dims(fixed.shape.rank, PyArray_DATA(dims)));
        memcpy(fixed.shape.dim, PyArray_DATA(dims), (size_t)fixed.shape.rank * sizeof(int64_t));
        IG_PUSH(&j->arena, j->simplification.shapes, fixed);
    }
    return IG_OK;
}

static ig_status run_simplification(void *argument) {
    job *j = argument;
    IG_TRY(ig_simplify(&j->arena, &j->simplification));
    IG_TRY(ig_verify_simplified(&j->arena, &j->simplification, &j->excuse));
    j->remarks = j->simplification.remarks;
    return ig_save_simplified(&j->arena, &j->simplification, j->output);
}

static PyObject *describe_simplification(const job *j) {
    return Py_BuildValue("NN", describe_remarks(j), ig_py_text(j->excuse));
}

static PyObject *simplify(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job j = {0};
    if (!PyArg_ParseTuple(arguments, "yyO!z", &j.simplification.path, &j.output, &PyList_Type,
                          &j.shapes, &j.simplification.runtime))
        return NULL;
    if (ig_py_check(ig_protect(read_shapes, &j)))
        return perform(&j, run_simplification, describe_simplification);
    ig_arena_free(&j.arena);
    return NULL;
}

PyMethodDef ig_py_tool_functions[] = {
    {"check", check, METH_VARARGS, "What stops a model from running, or slows it."},
    {"inspect", inspect, METH_VARARGS, "What a model or engine file holds."},
    {"simplify", simplify, METH_VARARGS, "Writes a folded, cleaned model."},
    {0},
};
