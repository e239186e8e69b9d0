/* Growing blocks of pages on Linux. */
#define _GNU_SOURCE
#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>

#include "base/linux/machine.h"

/* Below this the TLB copes with small pages. They also cost less to touch first in a virtual
 * machine, which hands its free huge pages back to the host. */
enum { LEAST_FOR_HUGE_PAGES = 16 << 20 };

/* Linux aligns such lengths for huge pages. */
static size_t whole_pages(size_t size) {
    return (size + IG_HUGE_PAGE - 1) / IG_HUGE_PAGE * IG_HUGE_PAGE;
}

void *ig_grow_pages(void *block, size_t size, size_t new_size) {
    if (new_size > PTRDIFF_MAX || !ig_could_hold(new_size)) return NULL;
    size_t length = whole_pages(new_size);
    void *grown =
        block ? mremap(block, whole_pages(size), length, MREMAP_MAYMOVE)
              : mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (grown == MAP_FAILED) return NULL;
    if (new_size >= LEAST_FOR_HUGE_PAGES) madvise(grown, length, MADV_HUGEPAGE);
    return grown;
}

void ig_free_pages(void *block, size_t size) {
    munmap(block, whole_pages(size));
}
