/* The one layer that talks to the operating system, threads aside. */
#ifndef IG_BASE_OS_H
#define IG_BASE_OS_H

#include "base/arena.h"

/* Maps a regular file, read-only, for the life of the arena. */
ig_status ig_map_file(ig_arena *arena, const char *path, ig_bytes *contents);
/* Fails if a file that the arena maps has been written to since, which makes reading it unsafe. */
ig_status ig_check_mapped_files(const ig_arena *arena);
/* Lets the system take back the resident pages of part of a mapped file of the arena's. Any other
 * memory is left alone. */
void ig_release_mapped_pages(const ig_arena *arena, ig_bytes part);
/* The folder of `path`: "." for a bare name. */
const char *ig_folder_of(ig_arena *arena, const char *path);

/* Writes `parts` beside `path` and renames the result into place, so that `path` is replaced
 * whole or not at all. */
ig_status ig_write_file(const char *path, const ig_bytes *parts, size_t count);

/* Whether nothing has this path. */
bool ig_is_missing(const char *path);
/* Waits for the sole right to replace a file, which it makes if need be, and holds that for the
 * life of the arena. */
ig_status ig_lock_file(ig_arena *arena, const char *path);

/* Makes a folder and those above it, for this user alone. Using it shows whether that worked. */
void ig_make_folders(ig_arena *arena, const char *path);

/* A function in a shared library, and where a struct keeps its address. */
typedef struct ig_symbol {
    const char *name;
    size_t offset;
} ig_symbol;

/* Loads a shared library until the process ends. A bare name is sought on the loader's path. */
ig_status ig_open_library(const char *path, void **library);
/* Fills in `table`, with NULL for what the library lacks. Returns the first such name, or NULL. */
const char *ig_bind_symbols(void *library, const ig_symbol *symbols, size_t count, void *table);

/* Aligned to IG_ALIGNMENT, on huge pages if it is large; NULL on failure. */
void *ig_os_alloc(size_t size);
void ig_os_free(void *block);

/* Monotonic. */
double ig_seconds(void);
/* The CPUs that this process may use, given its affinity and its control group's quota. */
int ig_usable_cpus(void);
/* Tells one model of processor from another. */
const char *ig_processor_name(ig_arena *arena);

#endif
