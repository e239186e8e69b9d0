/* NumPy arrays to and from ingot's tensors. NumPy gives each narrow element a byte and each string
 * an object, so those two are converted; everything else is shared or copied as it is. */
#include "extension.h"

/* Borrowed. Each is looked up on first use, so that only narrow types import ml_dtypes. */
static PyArray_Descr *descriptor_of(ig_dtype dtype) {
    static PyObject *known[IG_FLOAT6E3M2 + 1];
    if (!known[dtype]) known[dtype] = PyObject_CallMethod(ig_py_bridge, "dtype", "i", (int)dtype);
    return (PyArray_Descr *)known[dtype];
}

/* `packed` starts as zeros. */
static void pack(uint8_t *packed, const uint8_t *elements, size_t count, unsigned bits) {
    for (size_t i = 0, at = 0; i < count; i++, at += bits) {
        unsigned shifted = (elements[i] & ((1U << bits) - 1)) << (at % 8);
        packed[at / 8] |= (uint8_t)shifted;
        if (at % 8 + bits > 8) packed[at / 8 + 1] |= (uint8_t)(shifted >> 8);
    }
}

static void unpack(uint8_t *elements, const uint8_t *packed, size_t count, unsigned bits) {
    for (size_t i = 0, at = 0; i < count; i++, at += bits) {
        unsigned window = packed[at / 8];
        if (at % 8 + bits > 8) window |= (unsigned)packed[at / 8 + 1] << 8;
        elements[i] = (uint8_t)(window >> (at % 8) & ((1U << bits) - 1));
    }
}

/* Points the view at zeroed memory that lives as long as the view's array. */
static void *add_scratch(ig_py_view *view, size_t size) {
    npy_intp words = (npy_intp)(size / sizeof(uint64_t) + 1);
    PyObject *scratch = PyArray_ZEROS(1, &words, NPY_UINT64, 0);
    view->owner = Py_BuildValue("NN", view->owner, scratch);
    if (!view->owner) return NULL;
    void *data = PyArray_DATA((PyArrayObject *)scratch);
    view->data = data;
    return data;
}

static bool pack_view(ig_py_view *view, size_t count, unsigned bits) {
    const uint8_t *elements = view->data;
    uint8_t *packed = add_scratch(view, (count * bits + 7) / 8);
    if (packed) pack(packed, elements, count, bits);
    return packed != NULL;
}

/* The view's elements are bytes objects. */
static bool index_strings(ig_py_view *view, size_t count) {
    PyObject *const *objects = view->data;
    ig_string *strings = add_scratch(view, count * sizeof(ig_string));
    for (size_t i = 0; strings && i < count; i++)
        strings[i] = (ig_string){PyBytes_AsString(objects[i]), (size_t)PyBytes_Size(objects[i])};
    return strings != NULL;
}

static bool is_usable(PyObject *value, PyArray_Descr *descriptor) {
    PyArrayObject *array = (PyArrayObject *)value;
    return PyArray_Check(value) && PyArray_DESCR(array) == descriptor && PyArray_ISCARRAY_RO(array);
}

static void look_at(PyArrayObject *array, ig_py_view *view) {
    view->data = PyArray_DATA(array);
    view->rank = PyArray_NDIM(array);
    for (int axis = 0; axis < view->rank; axis++) view->dims[axis] = PyArray_DIM(array, axis);
}

bool ig_py_writable_view_of(PyObject *value, ig_dtype dtype, PyObject *name, ig_py_view *view) {
    PyArray_Descr *descriptor = descriptor_of(dtype);
    if (!descriptor) return false;
    if (dtype == IG_STRING || ig_dtype_bits(dtype) < 8)
        return ig_py_refuse("output %R takes no array, being of %s", name, ig_dtype_name(dtype));
    PyArrayObject *array = (PyArrayObject *)value;
    if (!PyArray_Check(value) || !PyArray_EquivTypes(PyArray_DESCR(array), descriptor) ||
        !PyArray_ISCARRAY(array))
        return ig_py_refuse("output %R needs a writable, contiguous array of %s", name,
                            ig_dtype_name(dtype));
    view->owner = NULL;
    look_at(array, view);
    return true;
}

bool ig_py_view_of(PyObject *value, ig_dtype dtype, PyObject *name, ig_py_view *view) {
    PyArray_Descr *descriptor = descriptor_of(dtype);
    if (!descriptor) return false;
    view->owner = dtype != IG_STRING && is_usable(value, descriptor)
                      ? Py_NewRef(value)
                      : PyObject_CallMethod(ig_py_bridge, "dense", "OOO", value, descriptor, name);
    if (!view->owner) return false;
    if (PyCapsule_CheckExact(view->owner)) {
        if (!ig_py_read_capsule(dtype, name, false, view)) Py_CLEAR(view->owner);
        return view->owner != NULL;
    }
    PyArrayObject *array = (PyArrayObject *)view->owner;
    look_at(array, view);
    if (dtype == IG_STRING) return index_strings(view, (size_t)PyArray_SIZE(array));
    unsigned bits = (unsigned)ig_dtype_bits(dtype);
    return bits >= 8 || pack_view(view, (size_t)PyArray_SIZE(array), bits);
}

bool ig_py_is_plain(const ig_tensor *tensor) {
    ig_dtype dtype = ig_tensor_dtype(tensor);
    return ig_tensor_kind(tensor) == IG_TENSOR && dtype != IG_STRING && ig_dtype_bits(dtype) >= 8;
}

PyObject *ig_py_empty_like(const ig_tensor *tensor) {
    PyArray_Descr *descriptor = descriptor_of(ig_tensor_dtype(tensor));
    if (!descriptor) return NULL;
    int rank = ig_tensor_rank(tensor);
    npy_intp dims[NPY_MAXDIMS];
    for (int axis = 0; axis < rank; axis++) dims[axis] = (npy_intp)ig_tensor_dims(tensor)[axis];
    return ig_py_new_output(descriptor, rank, dims,
                            ig_py_is_plain(tensor) ? ig_tensor_bytes(tensor) : 0);
}

/* `objects` start as NULL. */
static bool decode_strings(PyObject **objects, const ig_string *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        objects[i] =
            PyUnicode_DecodeUTF8(strings[i].data, (Py_ssize_t)strings[i].size, "surrogateescape");
        if (!objects[i]) return false;
    }
    return true;
}

static PyObject *array_of(const ig_tensor *tensor) {
    PyObject *array = ig_py_empty_like(tensor);
    size_t count = array ? (size_t)PyArray_SIZE((PyArrayObject *)array) : 0;
    if (count == 0) return array;
    void *to = PyArray_DATA((PyArrayObject *)array);
    const void *from = ig_tensor_data(tensor);
    ig_dtype dtype = ig_tensor_dtype(tensor);
    if (ig_py_is_plain(tensor))
        memcpy(to, from, ig_tensor_bytes(tensor));
    else if (dtype != IG_STRING)
        unpack(to, from, count, (unsigned)ig_dtype_bits(dtype));
    else if (!decode_strings(to, from, count))
        Py_CLEAR(array);
    return array;
}

PyObject *ig_py_value_of(const ig_tensor *tensor) {
    if (ig_tensor_kind(tensor) == IG_NONE) Py_RETURN_NONE;
    if (ig_tensor_kind(tensor) == IG_TENSOR) return array_of(tensor);
    Py_ssize_t length = (Py_ssize_t)ig_tensor_dims(tensor)[0];
    PyObject *list = PyList_New(length);
    for (Py_ssize_t i = 0; list && i < length; i++) {
        PyObject *item = array_of(ig_tensor_item(tensor, (size_t)i));
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}
