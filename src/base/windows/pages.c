/* Blocks of pages on Windows, which cannot move pages: a block that grows gets fresh ones. */
#include "base/pages.h"

#include <windows.h>

void *ig_grow_pages(void *block, size_t size, size_t new_size) {
    void *grown = VirtualAlloc(NULL, new_size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (grown && block) ig_free_pages(block, size);
    return grown;
}

void ig_free_pages(void *block, size_t size) {
    (void)size;
    VirtualFree(block, 0, MEM_RELEASE);
}
