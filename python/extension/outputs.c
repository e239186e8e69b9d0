/* Memory for large outputs. The C library gives a run's freed arrays back to the system, and the
 * next run would pay for fresh pages: a quarter of a decoder's step. So some are kept. The GIL
 * guards them. */
#include "extension.h"

#include <stdlib.h>

enum { SMALLEST_KEPT = 128 << 10, MOST_BLOCKS = 256, MOST_KEPT_BYTES = 256 << 20 };
enum { HEADER_BYTES = 64 };

typedef struct block {
    size_t capacity; /* of what follows the header */
} block;

static block *kept[MOST_BLOCKS]; /* oldest first */
static size_t kept_count, kept_bytes;

static block *remove_block(size_t index) {
    block *b = kept[index];
    for (kept_count--; index < kept_count; index++) kept[index] = kept[index + 1];
    kept_bytes -= b->capacity;
    return b;
}

static void keep_block(PyObject *capsule) {
    block *b = PyCapsule_GetPointer(capsule, NULL);
    while (kept_count && (kept_count == MOST_BLOCKS || kept_bytes + b->capacity > MOST_KEPT_BYTES))
        free(remove_block(0));
    kept[kept_count++] = b;
    kept_bytes += b->capacity;
}

/* A new block has room to spare, since a decoder's outputs grow with each step. It replaces the
 * oldest, so that those which have been outgrown do not pile up. */
static block *take_block(size_t size) {
    for (size_t i = kept_count; i-- > 0;)
        if (kept[i]->capacity >= size && kept[i]->capacity <= size + size / 2)
            return remove_block(i);
    if (kept_count) free(remove_block(0));
    size_t capacity = (size + size / 8) / HEADER_BYTES * HEADER_BYTES;
    block *b = aligned_alloc(HEADER_BYTES, HEADER_BYTES + capacity);
    if (b) b->capacity = capacity;
    return b;
}

PyObject *ig_py_new_output(PyArray_Descr *descriptor, int rank, npy_intp *dims, size_t size) {
    Py_INCREF((PyObject *)descriptor);
    if (size < SMALLEST_KEPT || size > MOST_KEPT_BYTES / 4)
        return PyArray_NewFromDescr(&PyArray_Type, descriptor, rank, dims, NULL, NULL, 0, NULL);
    block *b = take_block(size);
    PyObject *owner = b ? PyCapsule_New(b, NULL, keep_block) : PyErr_NoMemory();
    if (!owner) {
        free(b);
        Py_DECREF((PyObject *)descriptor);
        return NULL;
    }
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descriptor, rank, dims, NULL,
                                           (char *)b + HEADER_BYTES, NPY_ARRAY_CARRAY, NULL);
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}
