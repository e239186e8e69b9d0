/* Files, libraries, memory, time and processors on POSIX systems. */
#define _GNU_SOURCE
#include "base/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/sizes.h"

static ig_status file_error(const char *action, const char *path) {
    ig_code code = errno == ENOMEM ? IG_NO_MEMORY : IG_IO_ERROR;
    return ig_fail(code, "cannot %s '%s': %s", action, path, strerror(errno));
}

/* ---- Mapped files ---- */

typedef struct mapping {
    char *address; /* NULL if nothing is mapped */
    const char *path;
    struct stat opened;
} mapping;

static void unmap(void *argument) {
    mapping *m = argument;
    if (m->address) munmap(m->address, (size_t)m->opened.st_size);
}

static ig_status map_descriptor(int file, const char *path, mapping *m) {
    if (fstat(file, &m->opened)) return file_error("read", path);
    if (!S_ISREG(m->opened.st_mode))
        return ig_fail(IG_IO_ERROR, "cannot read '%s': it is %s", path,
                       S_ISDIR(m->opened.st_mode) ? "a folder" : "not a regular file");
    if (!m->opened.st_size) return IG_OK;
    void *address = mmap(NULL, (size_t)m->opened.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (address == MAP_FAILED) return file_error("map", path);
    m->address = address;
    return IG_OK;
}

ig_status ig_map_file(ig_arena *arena, const char *path, ig_bytes *contents) {
    char absolute[PATH_MAX];
    if (!realpath(path, absolute)) return file_error("open", path);
    mapping *m = IG_NEW(arena, mapping, 1);
    m->path = ig_text(arena, absolute, strlen(absolute));
    ig_arena_defer(arena, unmap, m);
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return file_error("open", path);
    ig_status status = map_descriptor(file, path, m);
    close(file);
    *contents = m->address ? (ig_bytes){m->address, (size_t)m->opened.st_size} : (ig_bytes){"", 0};
    return status;
}

static bool was_written(const mapping *m) {
    struct stat now;
    /* A file that was deleted or replaced by renaming stays whole for those who map it. */
    if (stat(m->path, &now) || now.st_dev != m->opened.st_dev || now.st_ino != m->opened.st_ino)
        return false;
    return now.st_size != m->opened.st_size || now.st_mtim.tv_sec != m->opened.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != m->opened.st_mtim.tv_nsec;
}

ig_status ig_check_mapped_files(const ig_arena *arena) {
    for (const ig_cleanup *c = arena->cleanups; c; c = c->next) {
        const mapping *m = c->argument;
        if (c->run == unmap && m->address && was_written(m))
            return ig_fail(IG_IO_ERROR, "'%s' has changed since it was opened", m->path);
    }
    return IG_OK;
}

void ig_release_mapped_pages(const ig_arena *arena, ig_bytes part) {
    for (const ig_cleanup *c = arena->cleanups; c; c = c->next) {
        const mapping *m = c->argument;
        if (c->run != unmap || !m->address) continue;
        size_t offset = (uintptr_t)part.data - (uintptr_t)m->address;
        if (offset >= (size_t)m->opened.st_size) continue;
        size_t into_page = offset % (size_t)sysconf(_SC_PAGESIZE);
        madvise(m->address + offset - into_page, part.size + into_page, MADV_DONTNEED);
        return;
    }
}

const char *ig_folder_of(ig_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash) return ".";
    return slash == path ? "/" : ig_text(arena, path, (size_t)(slash - path));
}

/* ---- Writing ---- */

static bool write_all(int file, ig_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(file, (const char *)bytes.data + done, bytes.size - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

static bool write_parts(int file, const ig_bytes *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!write_all(file, parts[i])) return false;
    return true;
}

/* For a device or a pipe, such as /dev/null, which renaming would replace. */
static ig_status write_in_place(const char *path, const ig_bytes *parts, size_t count) {
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0) return file_error("write", path);
    ig_status status = write_parts(file, parts, count) ? IG_OK : file_error("write", path);
    close(file);
    return status;
}

ig_status ig_write_file(const char *path, const ig_bytes *parts, size_t count) {
    static atomic_uint serial;
    struct stat existing;
    bool exists = !stat(path, &existing);
    if (exists && !S_ISREG(existing.st_mode)) return write_in_place(path, parts, count);
    char resolved[PATH_MAX], temporary[PATH_MAX + 32];
    const char *target = exists && realpath(path, resolved) ? resolved : path;
    snprintf(temporary, sizeof temporary, "%s.%d-%u.part", target, (int)getpid(), serial++);
    int file = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                    exists ? existing.st_mode & 0777 : 0666);
    if (file < 0) return file_error("write", path);
    bool whole = write_parts(file, parts, count) && !fsync(file);
    ig_status status = whole ? IG_OK : file_error("write", path);
    if (close(file) && !status) status = file_error("write", path);
    if (!status && rename(temporary, target)) status = file_error("replace", path);
    if (status) unlink(temporary);
    return status;
}

bool ig_is_missing(const char *path) {
    return access(path, F_OK) && errno == ENOENT;
}

static void unlock(void *file) {
    if (*(int *)file >= 0) close(*(int *)file);
    *(int *)file = -1;
}

static bool is_still_at(int file, const char *path) {
    struct stat opened, now;
    return !fstat(file, &opened) && !stat(path, &now) && opened.st_dev == now.st_dev &&
           opened.st_ino == now.st_ino;
}

ig_status ig_lock_file(ig_arena *arena, const char *path) {
    int *file = ig_duplicate(arena, &(int){-1}, sizeof *file);
    ig_arena_defer(arena, unlock, file);
    /* The last holder may have replaced the file that this waited for. */
    do {
        unlock(file);
        *file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (*file < 0) return file_error("write", path);
        while (flock(*file, LOCK_EX))
            if (errno != EINTR) return file_error("lock", path);
    } while (!is_still_at(*file, path));
    return IG_OK;
}

void ig_make_folders(ig_arena *arena, const char *path) {
    if (!mkdir(path, 0700) || errno != ENOENT) return;
    const char *parent = ig_folder_of(arena, path);
    if (strlen(parent) < strlen(path)) ig_make_folders(arena, parent);
    mkdir(path, 0700);
}

/* ---- Shared libraries ---- */

ig_status ig_open_library(const char *path, void **library) {
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *library ? IG_OK : ig_fail(IG_UNSUPPORTED, "%s", dlerror());
}

const char *ig_bind_symbols(void *library, const ig_symbol *symbols, size_t count, void *table) {
    const char *missing = NULL;
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
        if (!address && !missing) missing = symbols[i].name;
    }
    return missing;
}

/* ---- Memory, time and processors ---- */

void *ig_os_alloc(size_t size) {
    bool huge = size >= IG_HUGE_PAGE;
    void *block;
    if (posix_memalign(&block, huge ? IG_HUGE_PAGE : IG_ALIGNMENT, size ? size : 1)) return NULL;
    if (huge) madvise(block, size - size % IG_HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void ig_os_free(void *block) {
    free(block);
}

double ig_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The start of one of the kernel's files, terminated; empty if it cannot be read. */
static void read_start(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    text[ig_max(size, 0)] = '\0';
    if (file >= 0) close(file);
}

/* Reads up to two numbers; those that are missing, or "max", are 0. */
static void read_numbers(const char *path, int64_t numbers[2]) {
    char text[64], *rest = text;
    read_start(path, text, sizeof text);
    for (int i = 0; i < 2; i++) numbers[i] = strtoll(rest, &rest, 10);
}

static int64_t cpu_quota(void) {
    int64_t quota[2], period[2];
    read_numbers("/sys/fs/cgroup/cpu.max", quota);
    if (quota[0] > 0 && quota[1] > 0) return ig_ceil_div(quota[0], quota[1]);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? ig_ceil_div(quota[0], period[0]) : INT_MAX;
}

int ig_usable_cpus(void) {
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                  : CPU_COUNT(&allowed);
    return (int)ig_max(1, ig_min(cpus, cpu_quota()));
}

const char *ig_processor_name(ig_arena *arena) {
    static const char *const fields[] = {"\nmodel name", "\ncpu family", "\nmodel\t",
                                         "\nCPU implementer", "\nCPU part"};
    char text[2048];
    read_start("/proc/cpuinfo", text, sizeof text);
    const char *name = "";
    for (size_t i = 0; i < IG_COUNT_OF(fields); i++) {
        const char *line = strstr(text, fields[i]), *value = line ? strstr(line, ": ") : NULL;
        if (!value) continue;
        value += strlen(": ");
        name =
            ig_format(arena, "%s%s%.*s", name, *name ? " " : "", (int)strcspn(value, "\n"), value);
    }
    return name;
}
