/* What the files of ingot._native share. Functions fail by returning NULL or false with a Python
 * exception set. */
#ifndef IG_PYTHON_EXTENSION_H
#define IG_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ig_py_numpy_api
#ifndef IG_PY_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/ndarrayobject.h>

#include <ingot/precision.h>

#include "tools/common.h"

/* The GIL guards the idle contexts. */
typedef struct ig_py_engine {
    PyObject base;
    ig_engine *engine;
    PyObject *input_names; /* a list of str */
    ig_context **idle;     /* has room for every context made */
    size_t idle_count, context_count;
} ig_py_engine;

/* module.c */

/* The module ingot._bridge, which holds the parts of the border that are written in Python. */
extern PyObject *ig_py_bridge;
/* Consumes a status, and raises it if it is an error. */
bool ig_py_check(ig_status status);
/* The same, for a function that returns None. */
PyObject *ig_py_none(ig_status status);
/* Raises an IG_BAD_ARGUMENT with a message formatted as by PyUnicode_FromFormat. */
bool ig_py_refuse(const char *format, ...);
/* None for NULL. Bytes that are not UTF-8 become escapes. */
PyObject *ig_py_text(const char *text);

/* compare.c */

PyObject *ig_py_compare(PyObject *self, PyObject *arguments);

/* engine.c */

bool ig_py_add_engine_type(PyObject *module);
/* Takes the engine over, even on failure. */
PyObject *ig_py_wrap_engine(ig_engine *engine);
/* A list of `item(owner, i)` for each i below `count`. */
PyObject *ig_py_list_of(const void *owner, size_t count, PyObject *(*item)(const void *, size_t));
PyObject *ig_py_describe_port(const ig_port *port);

/* precision.c */

/* `settings` is an ingot._precision.Settings. It and the arena must outlive the build. */
bool ig_py_set_precision(ig_options *options, ig_arena *arena, PyObject *settings);

/* network.c */

extern PyMethodDef ig_py_network_functions[];

/* tools.c */

extern PyMethodDef ig_py_tool_functions[];

/* refit.c */

/* `source` is an engine or a path, and `weights` a list of (name, element type, array) or a path.
 */
bool ig_py_refit(PyObject *source, PyObject *weights, const ig_options *options,
                 ig_engine **engine);
PyObject *ig_py_weights(PyObject *self, PyObject *unused);

/* run.c */

/* `feeds` is a dict. The list `held` keeps the inputs' data alive. */
bool ig_py_bind_feeds(ig_py_engine *engine, ig_context *context, PyObject *feeds, PyObject *held);
PyObject *ig_py_run(PyObject *self, PyObject *feeds);
PyObject *ig_py_run_into(PyObject *self, PyObject *arguments);

/* stopping.c */

/* A run's entry in its RunOptions. It starts as {0}, which nothing can stop. */
typedef struct ig_py_stoppable {
    PyObject *running, *context;
} ig_py_stoppable;

/* End it afterwards, even if this fails. */
bool ig_py_make_stoppable(ig_py_stoppable *run, ig_context *context, PyObject *options);
/* Raises if the run has been stopped. */
bool ig_py_may_go_on(const ig_py_stoppable *run);
void ig_py_end_stoppable(ig_py_stoppable *run);
/* A function of the module, on a RunOptions' set of contexts. */
PyObject *ig_py_stop(PyObject *module, PyObject *running);

/* interrupts.c */

bool ig_py_set_up_interrupts(void);
/* ig_context_prepare and ig_context_run, which release the GIL meanwhile. */
bool ig_py_prepare(ig_context *context);
bool ig_py_execute(ig_context *context, const ig_py_stoppable *stoppable);
/* Both, for a thread that has released the GIL. On failure, an exception is set. */
ig_status ig_py_run_released(ig_context *context);

/* arrays.c */

/* The dense elements of a value, which last as long as `owner`. */
typedef struct ig_py_view {
    PyObject *owner;
    const void *data;
    int rank;
    int64_t dims[NPY_MAXDIMS];
} ig_py_view;

/* Views a value for the input `name`, converting it only if it must. */
bool ig_py_view_of(PyObject *value, ig_dtype dtype, PyObject *name, ig_py_view *view);
/* Views an array that the output `name` can be written into. The view has no owner. */
bool ig_py_writable_view_of(PyObject *value, ig_dtype dtype, PyObject *name, ig_py_view *view);
/* Whether NumPy and ingot store this tensor's elements in the same way. */
bool ig_py_is_plain(const ig_tensor *tensor);
/* An array of the tensor's type and shape, not filled in. */
PyObject *ig_py_empty_like(const ig_tensor *tensor);
/* A copy: an array, a list of arrays or None. */
PyObject *ig_py_value_of(const ig_tensor *tensor);

/* outputs.c */

/* An array that is not filled in. `size` is its bytes, or 0 to leave its memory to NumPy. */
PyObject *ig_py_new_output(PyArray_Descr *descriptor, int rank, npy_intp *dims, size_t size);

/* dlpack.c */

/* Fills in a view whose owner is a DLPack capsule. */
bool ig_py_read_capsule(ig_dtype dtype, PyObject *name, bool is_written, ig_py_view *view);
/* Views a value that is in the GPU's memory, as ready for `stream`. For one that is not, the view's
 * owner is NULL. */
bool ig_py_device_view_of(const ig_py_engine *engine, PyObject *value, ig_dtype dtype,
                          PyObject *name, void *stream, bool is_written, ig_py_view *view);
/* A DeviceArray of the tensor's type and shape, not filled in. */
PyObject *ig_py_device_array_like(ig_py_engine *engine, const ig_tensor *tensor, void **address);
/* Functions of the module, on the memory of a DeviceArray. */
PyObject *ig_py_export(PyObject *module, PyObject *arguments);
PyObject *ig_py_transfer(PyObject *module, PyObject *arguments);
PyObject *ig_py_address(PyObject *module, PyObject *memory);
/* The engine's method that makes such memory, or borrows the caller's. */
PyObject *ig_py_device_memory(PyObject *self, PyObject *arguments);

#endif
