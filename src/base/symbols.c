/* Filling a struct with the functions of a shared library. */
#include <string.h>

#include "base/os.h"

const char *ig_bind_symbols(void *library, const ig_symbol *symbols, size_t count, void *table) {
    const char *missing = NULL;
    for (size_t i = 0; i < count; i++) {
        void *address = ig_find_symbol(library, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
        if (!address && !missing) missing = symbols[i].name;
    }
    return missing;
}
