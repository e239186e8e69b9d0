/* Tensors that come and go as DLPack capsules: in a GPU's memory, or of a type that NumPy lacks. */
#include "extension.h"

#include "dlpack_abi.h"

static const char capsule_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

static int code_of(ig_dtype dtype) {
    switch (dtype) {
    case IG_INT8:
    case IG_INT16:
    case IG_INT32:
    case IG_INT64: return INT;
    case IG_UINT8:
    case IG_UINT16:
    case IG_UINT32:
    case IG_UINT64: return UINT;
    case IG_FLOAT16:
    case IG_FLOAT32:
    case IG_FLOAT64: return FLOAT;
    case IG_BFLOAT16: return BFLOAT;
    case IG_COMPLEX64:
    case IG_COMPLEX128: return COMPLEX;
    case IG_BOOL: return BOOL;
    case IG_FLOAT8E4M3FN: return E4M3FN;
    case IG_FLOAT8E4M3FNUZ: return E4M3FNUZ;
    case IG_FLOAT8E5M2: return E5M2;
    case IG_FLOAT8E5M2FNUZ: return E5M2FNUZ;
    case IG_FLOAT8E8M0: return E8M0;
    default: return NO_CODE;
    }
}

static int gpu_of(const ig_py_engine *engine) {
    const char *index = ig_engine_property(engine->engine, "device_index");
    return index ? (int)strtol(index, NULL, 10) : -1;
}

/* ---- Taking ---- */

static bool is_dense(const dl_tensor *t) {
    uint64_t stride = 1;
    bool dense = true;
    for (int axis = t->rank - 1; t->strides && axis >= 0; axis--) {
        dense &= t->shape[axis] == 1 || (uint64_t)t->strides[axis] == stride;
        stride *= (uint64_t)t->shape[axis];
    }
    return dense || stride == 0;
}

/* NULL, with an exception, if it cannot be used. */
static const dl_tensor *open_capsule(PyObject *capsule, PyObject *name, bool is_written) {
    if (!PyCapsule_IsValid(capsule, versioned_name))
        return PyCapsule_GetPointer(capsule, capsule_name);
    const versioned_tensor *t = PyCapsule_GetPointer(capsule, versioned_name);
    if (t->major != MAJOR_VERSION)
        ig_py_refuse("%R is in DLPack's version %u, expected %d", name, t->major, MAJOR_VERSION);
    else if (is_written && t->flags & (READ_ONLY | IS_COPY))
        ig_py_refuse("the array for %R is read-only, or shares only a copy of itself", name);
    else
        return &t->tensor;
    return NULL;
}

bool ig_py_read_capsule(ig_dtype dtype, PyObject *name, bool is_written, ig_py_view *view) {
    const dl_tensor *t = open_capsule(view->owner, name, is_written);
    if (!t) return false;
    if (t->code != code_of(dtype) || t->bits != ig_dtype_bits(dtype) || t->lanes != 1)
        return ig_py_refuse("the element type of %R is not %s", name, ig_dtype_name(dtype));
    if (t->rank < 0 || t->rank > NPY_MAXDIMS || !is_dense(t))
        return ig_py_refuse("%R is not contiguous", name);
    view->data = t->data ? (const char *)t->data + t->byte_offset : NULL;
    view->rank = t->rank;
    for (int axis = 0; axis < t->rank; axis++) view->dims[axis] = t->shape[axis];
    return true;
}

/* The capsule is left unconsumed, so that it frees the tensor when the run lets go of it. */
bool ig_py_device_view_of(const ig_py_engine *engine, PyObject *value, ig_dtype dtype,
                          PyObject *name, void *stream, bool is_written, ig_py_view *view) {
    view->owner = NULL;
    if (PyArray_Check(value)) return true;
    PyObject *capsule = PyObject_CallMethod(ig_py_bridge, "device_capsule", "OOiN", value, name,
                                            gpu_of(engine), PyLong_FromVoidPtr(stream));
    if (!capsule) return false;
    bool on_device = capsule != Py_None;
    view->owner = capsule;
    bool read = !on_device || ig_py_read_capsule(dtype, name, is_written, view);
    if (!read || !on_device) Py_CLEAR(view->owner);
    return read;
}

/* ---- Giving ---- */

static void release_engine(PyObject *memory) {
    Py_DECREF((PyObject *)PyCapsule_GetContext(memory));
}

static void free_memory(PyObject *memory) {
    ig_py_engine *engine = PyCapsule_GetContext(memory);
    ig_device_free(engine->engine, PyCapsule_GetPointer(memory, NULL));
    release_engine(memory);
}

static PyObject *wrap_memory(ig_py_engine *engine, void *address, PyCapsule_Destructor release) {
    PyObject *memory = PyCapsule_New(address, NULL, release);
    if (memory) PyCapsule_SetContext(memory, Py_NewRef((PyObject *)engine));
    return memory;
}

static PyObject *new_memory(ig_py_engine *engine, size_t size, void **address) {
    if (!ig_py_check(ig_device_allocate(engine->engine, size, address))) return NULL;
    PyObject *memory = wrap_memory(engine, *address, free_memory);
    if (!memory) ig_device_free(engine->engine, *address);
    return memory;
}

PyObject *ig_py_device_memory(PyObject *self, PyObject *arguments) {
    unsigned long long size, borrowed;
    if (!PyArg_ParseTuple(arguments, "KK", &size, &borrowed)) return NULL;
    void *address = (void *)(uintptr_t)borrowed;
    return address ? wrap_memory((ig_py_engine *)self, address, release_engine)
                   : new_memory((ig_py_engine *)self, size, &address);
}

PyObject *ig_py_address(PyObject *Py_UNUSED(module), PyObject *memory) {
    void *address = PyCapsule_GetPointer(memory, NULL);
    return address ? PyLong_FromVoidPtr(address) : NULL;
}

PyObject *ig_py_device_array_like(ig_py_engine *engine, const ig_tensor *tensor, void **address) {
    PyObject *memory = new_memory(engine, ig_tensor_bytes(tensor), address);
    if (!memory) return NULL;
    npy_intp rank = ig_tensor_rank(tensor);
    PyObject *dims = PyArray_SimpleNewFromData(1, &rank, NPY_INT64, (void *)ig_tensor_dims(tensor));
    return PyObject_CallMethod(ig_py_bridge, "device_array", "NiNi", memory,
                               (int)ig_tensor_dtype(tensor), dims, gpu_of(engine));
}

/* A consumer may call this on any thread, and even after Python has ended. */
static void delete_tensor(managed_tensor *t) {
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF((PyObject *)t->owner);
        PyGILState_Release(gil);
    }
    free(t);
}

/* A consumer renames the capsule that it takes over. */
static void delete_unconsumed(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, capsule_name))
        delete_tensor(PyCapsule_GetPointer(capsule, capsule_name));
}

/* `room` has space for the shape and the strides. DLPack gives an empty tensor no address. */
static dl_tensor describe(PyObject *memory, ig_dtype dtype, PyArrayObject *dims, int64_t *room) {
    int32_t rank = (int32_t)PyArray_SIZE(dims);
    int64_t count = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        room[axis] = ((const int64_t *)PyArray_DATA(dims))[axis];
        room[rank + axis] = count;
        count *= room[axis];
    }
    return (dl_tensor){.data = count ? PyCapsule_GetPointer(memory, NULL) : NULL,
                       .device_type = CUDA_DEVICE,
                       .device_id = gpu_of(PyCapsule_GetContext(memory)),
                       .rank = rank,
                       .code = (uint8_t)code_of(dtype),
                       .bits = (uint8_t)ig_dtype_bits(dtype),
                       .lanes = 1,
                       .shape = room,
                       .strides = room + rank};
}

PyObject *ig_py_export(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *memory;
    PyArrayObject *dims;
    int dtype;
    if (!PyArg_ParseTuple(arguments, "O!iO!", &PyCapsule_Type, &memory, &dtype, &PyArray_Type,
                          &dims))
        return NULL;
    if (code_of(dtype) == NO_CODE)
        return PyErr_Format(PyExc_BufferError, "DLPack cannot hold %s", ig_dtype_name(dtype));
    managed_tensor *t = malloc(sizeof *t + 2 * (size_t)PyArray_SIZE(dims) * sizeof(int64_t));
    if (!t) return PyErr_NoMemory();
    *t = (managed_tensor){describe(memory, dtype, dims, (int64_t *)(t + 1)), Py_NewRef(memory),
                          delete_tensor};
    PyObject *capsule = PyCapsule_New(t, capsule_name, delete_unconsumed);
    if (!capsule) delete_tensor(t);
    return capsule;
}

PyObject *ig_py_transfer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *memory;
    PyArrayObject *array;
    Py_ssize_t size;
    int upload;
    if (!PyArg_ParseTuple(arguments, "O!O!np", &PyCapsule_Type, &memory, &PyArray_Type, &array,
                          &size, &upload))
        return NULL;
    const ig_engine *engine = ((ig_py_engine *)PyCapsule_GetContext(memory))->engine;
    void *device = PyCapsule_GetPointer(memory, NULL), *host = PyArray_DATA(array);
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = upload ? ig_device_copy(engine, IG_TO_DEVICE, device, host, (size_t)size)
                              : ig_device_copy(engine, IG_TO_HOST, host, device, (size_t)size);
    PyEval_RestoreThread(thread);
    return ig_py_none(status);
}
