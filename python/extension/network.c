/* ingot/network.h, for ingot.Network. A network is a capsule. */
#include "extension.h"

#include <ingot/network.h>

static const char capsule_name[] = "ingot.Network";

static void free_network(PyObject *capsule) {
    ig_network_free(PyCapsule_GetPointer(capsule, capsule_name));
}

/* A converter for PyArg_ParseTuple. */
static int to_network(PyObject *capsule, void *network) {
    return (*(ig_network **)network = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int opset;
    ig_network *network;
    if (!PyArg_ParseTuple(arguments, "i", &opset) ||
        !ig_py_check(ig_network_create(opset, &network)))
        return NULL;
    PyObject *capsule = PyCapsule_New(network, capsule_name, free_network);
    if (!capsule) ig_network_free(network);
    return capsule;
}

/* The texts of a list of str, and then NULL. They borrow from it; free the array with PyMem_Free.
 */
static const char **texts_of(PyObject *list) {
    const char **texts = PyMem_Calloc((size_t)PyList_Size(list) + 1, sizeof *texts);
    if (!texts) PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts && i < PyList_Size(list); i++) {
        if (PyArg_Parse(PyList_GetItem(list, i), "s", &texts[i])) continue;
        PyMem_Free((void *)texts);
        texts = NULL;
    }
    return texts;
}

static PyObject *add_input(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ig_network *network;
    const char *name;
    int dtype;
    PyArrayObject *dims;
    PyObject *list;
    if (!PyArg_ParseTuple(arguments, "O&siO!O!", to_network, &network, &name, &dtype, &PyArray_Type,
                          &dims, &PyList_Type, &list))
        return NULL;
    const char **names = texts_of(list);
    if (!names) return NULL;
    ig_status status = ig_network_add_input(network, name, dtype, (int)PyArray_SIZE(dims),
                                            PyArray_DATA(dims), names);
    PyMem_Free((void *)names);
    return ig_py_none(status);
}

static PyObject *add_tensor(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ig_network *network;
    const char *name;
    int dtype, is_attribute;
    PyObject *array;
    if (!PyArg_ParseTuple(arguments, "O&siOp", to_network, &network, &name, &dtype, &array,
                          &is_attribute))
        return NULL;
    ig_py_view view = {0};
    if (ig_py_view_of(array, dtype, PyTuple_GetItem(arguments, 1), &view))
        ig_py_check((is_attribute ? ig_network_set_tensor : ig_network_add_weight)(
            network, name, dtype, view.rank, view.dims, view.data));
    Py_XDECREF(view.owner);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *add_output(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ig_network *network;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", to_network, &network, &name)) return NULL;
    return ig_py_none(ig_network_add_output(network, name));
}

static PyObject *add_node(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ig_network *network;
    const char *op, *name;
    PyObject *input_list, *output_list;
    if (!PyArg_ParseTuple(arguments, "O&szO!O!", to_network, &network, &op, &name, &PyList_Type,
                          &input_list, &PyList_Type, &output_list))
        return NULL;
    const char **inputs = texts_of(input_list), **outputs = inputs ? texts_of(output_list) : NULL;
    PyObject *result =
        outputs ? ig_py_none(ig_network_add_node(network, op, name, inputs, outputs)) : NULL;
    PyMem_Free((void *)inputs);
    PyMem_Free((void *)outputs);
    return result;
}

static ig_status set_numbers(ig_network *network, const char *name, ig_dtype dtype,
                             const ig_py_view *view) {
    size_t count = view->rank ? (size_t)view->dims[0] : 1;
    if (dtype == IG_STRING) return ig_network_set_strings(network, name, count, view->data);
    if (dtype == IG_INT64)
        return view->rank ? ig_network_set_ints(network, name, count, view->data)
                          : ig_network_set_int(network, name, *(const int64_t *)view->data);
    return view->rank ? ig_network_set_floats(network, name, count, view->data)
                      : ig_network_set_float(network, name, *(const float *)view->data);
}

/* The value is a network, a str, or a scalar or vector of the element type. */
static PyObject *set_attribute(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ig_network *network, *body;
    const char *name, *text;
    int dtype;
    PyObject *value;
    if (!PyArg_ParseTuple(arguments, "O&siO", to_network, &network, &name, &dtype, &value))
        return NULL;
    if (PyCapsule_CheckExact(value))
        return to_network(value, (void *)&body)
                   ? ig_py_none(ig_network_set_graph(network, name, body))
                   : NULL;
    if (PyUnicode_Check(value))
        return PyArg_Parse(value, "s", &text)
                   ? ig_py_none(ig_network_set_string(network, name, text))
                   : NULL;
    ig_py_view view = {0};
    bool viewed = ig_py_view_of(value, dtype, PyTuple_GetItem(arguments, 1), &view);
    PyObject *result = viewed ? ig_py_none(set_numbers(network, name, dtype, &view)) : NULL;
    Py_XDECREF(view.owner);
    return result;
}

static PyObject *model(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ig_network *network;
    const void *data;
    size_t size;
    if (!to_network(capsule, (void *)&network) ||
        !ig_py_check(ig_network_model(network, &data, &size)))
        return NULL;
    return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
}

PyMethodDef ig_py_network_functions[] = {
    {"network", create, METH_VARARGS, "Makes a network."},
    {"network_input", add_input, METH_VARARGS, "Adds an input."},
    {"network_tensor", add_tensor, METH_VARARGS, "Adds a weight, or a tensor attribute."},
    {"network_output", add_output, METH_VARARGS, "Adds an output."},
    {"network_node", add_node, METH_VARARGS, "Adds a node."},
    {"network_attribute", set_attribute, METH_VARARGS, "Gives the last node an attribute."},
    {"network_model", model, METH_O, "The network as an ONNX model."},
    {0},
};
