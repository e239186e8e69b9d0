// Allocation and reporting for the whole simulator.
#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *required(void *memory) {
    if (memory) return memory;
    sim_report(0, "the host is out of memory");
    abort();
}

void *sim_zeroed(size_t bytes) {
    return required(calloc(1, bytes + 1));
}

void *sim_duplicate(const void *data, size_t bytes) {
    void *copy = sim_zeroed(bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

void *sim_grow(void *array, size_t count, size_t element_size) {
    enum { FIRST_CAPACITY = 64 };
    if (!array) return required(malloc(FIRST_CAPACITY * element_size));
    if (count < FIRST_CAPACITY || (count & (count - 1))) return array;
    return required(realloc(array, 2 * count * element_size));
}

int sim_report(int code, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "ptxsim: %s\n", message);
    return code;
}
