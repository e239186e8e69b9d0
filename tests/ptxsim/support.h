// Allocation and reporting for the whole simulator. Being a test tool, it prints and may abort.
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SIM_PRINTF(position) __attribute__((format(printf, position, position + 1)))

// Fills fresh memory: a NaN in every floating-point type, and -1 as an integer.
enum { SIM_GARBAGE = 0xff };

void *sim_zeroed(size_t bytes);
void *sim_duplicate(const void *data, size_t bytes);

// Makes room for element `count` of an array that only this function has ever allocated.
void *sim_grow(void *array, size_t count, size_t element_size);
#define SIM_APPEND(array, count)                                                                   \
    ((array) = sim_grow(array, count, sizeof *(array)), &(array)[(count)++])

// Prints one line on stderr and returns `code`.
int sim_report(int code, const char *format, ...) SIM_PRINTF(2);

static inline size_t sim_round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
