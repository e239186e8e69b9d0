/* The one layer that talks to the operating system: base/linux and base/windows each implement it.
 * Paths are UTF-8 on Windows. */
#ifndef IG_BASE_OS_H
#define IG_BASE_OS_H

#include "base/arena.h"

/* ---- Paths ---- */

/* The last part of `path`, which is all of a bare name. */
const char *ig_name_of(const char *path);
/* The folder of `path`: "." for a bare name. */
const char *ig_folder_of(ig_arena *arena, const char *path);
/* Whether it starts as "C:\" does, on a system that has drives. */
bool ig_starts_with_drive(const char *path);
/* The user's folder for caches, or NULL. */
const char *ig_cache_home(ig_arena *arena);
/* A variable of the environment that may hold a path, or NULL. */
const char *ig_path_variable(ig_arena *arena, const char *name);

/* ---- Files ---- */

/* Maps a regular file, read-only, for the life of the arena. */
ig_status ig_map_file(ig_arena *arena, const char *path, ig_bytes *contents);
/* Fails if a file that the arena maps has been written to since, which makes reading it unsafe. */
ig_status ig_check_mapped_files(const ig_arena *arena);
/* Lets the system take back the resident pages of part of a mapped file of the arena's. Any other
 * memory is left alone. */
void ig_release_mapped_pages(const ig_arena *arena, ig_bytes part);

/* Writes `parts` beside `path` and renames the result into place, so that `path` is replaced
 * whole or not at all. */
ig_status ig_write_file(const char *path, const ig_bytes *parts, size_t count);

typedef struct ig_file_facts {
    bool is_regular;
    int64_t size;
    uint64_t volume, number; /* together they tell one file from another */
} ig_file_facts;

/* False if nothing can be reached by this path. */
bool ig_examine_file(const char *path, ig_file_facts *facts);
bool ig_is_same_file(const char *a, const char *b);
/* Absolute, and through no link; NULL if nothing can be reached by this path. */
const char *ig_real_path(ig_arena *arena, const char *path);
/* Whether nothing has this path. */
bool ig_is_missing(const char *path);
/* Waits for the sole right to replace a file, which it makes if need be, and holds that for the
 * life of the arena. */
ig_status ig_lock_file(ig_arena *arena, const char *path);

/* Makes an empty file in the folder for temporary ones, and removes it when the arena ends. */
ig_status ig_temporary_file(ig_arena *arena, const char **path);

typedef IG_LIST(const char *) ig_paths;

/* Appends the names in a folder, in any order. "." and ".." may be among them. */
ig_status ig_read_folder(ig_arena *arena, const char *path, ig_paths *names);
/* Makes a folder and those above it, for this user alone. Using it shows whether that worked. */
void ig_make_folders(ig_arena *arena, const char *path);

/* ---- Shared libraries ---- */

/* A function in a shared library, and where a struct keeps its address. */
typedef struct ig_symbol {
    const char *name;
    size_t offset;
} ig_symbol;

/* Loads a shared library until the process ends. A bare name is sought on the loader's path. */
ig_status ig_open_library(const char *path, void **library);
/* NULL if the library lacks it. */
void *ig_find_symbol(void *library, const char *name);
/* Fills in `table`, with NULL for what the library lacks. Returns the first such name, or NULL. */
const char *ig_bind_symbols(void *library, const ig_symbol *symbols, size_t count, void *table);

/* ---- Memory, time and processors ---- */

/* Aligned to IG_ALIGNMENT, on huge pages if it is large; NULL on failure. */
void *ig_os_alloc(size_t size);
void ig_os_free(void *block);

/* Monotonic. */
double ig_seconds(void);
void ig_sleep(double seconds);
/* The CPUs that this process may use, given its affinity and its container's quota. */
int ig_usable_cpus(void);
/* Tells one model of processor from another. */
const char *ig_processor_name(ig_arena *arena);

/* ---- Threads and the console. Locks are POSIX's everywhere. ---- */

/* Starts a thread that takes no signals and is never joined. False if the system refuses. */
bool ig_start_thread(void *(*run)(void *), void *argument);
/* Has every child that this process forks call `in_child`. */
void ig_on_fork(void (*in_child)(void));

/* For a program, before it prints: the standard streams then pass UTF-8 on as it is. */
void ig_set_up_console(void);
/* Whether standard error is a terminal that obeys escape sequences. */
bool ig_has_terminal(void);

#endif
