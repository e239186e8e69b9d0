/* Large blocks straight from the system, which can grow and keep the pages that they have. */
#ifndef IG_BASE_PAGES_H
#define IG_BASE_PAGES_H

#include <stddef.h>

enum { IG_HUGE_PAGE = 2 << 20 };

/* `block` may be NULL, may move, and may lose its contents. On failure it returns NULL, and `block`
 * stays as it was. */
void *ig_grow_pages(void *block, size_t size, size_t new_size);
void ig_free_pages(void *block, size_t size);

#endif
