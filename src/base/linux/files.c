/* Files and folders on Linux. */
#define _GNU_SOURCE
#include "base/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

const char *ig_real_path(ig_arena *arena, const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? ig_text(arena, real, strlen(real)) : NULL;
}

ig_status ig_map_file(ig_arena *arena, const char *path, ig_bytes *contents) {
    /* A path that does not resolve, as a pipe's does not, gets its error below. */
    const char *absolute = ig_real_path(arena, path);
    mapping *m = IG_NEW(arena, mapping, 1);
    m->path = ig_format(arena, "%s", absolute ? absolute : path);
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

static bool is_still_at(int file, const char *path) {
    struct stat opened, now;
    return !fstat(file, &opened) && !stat(path, &now) && opened.st_dev == now.st_dev &&
           opened.st_ino == now.st_ino;
}

/* A draft is locked while its writer lives. */
static void remove_if_abandoned(const char *draft) {
    int file = open(draft, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return;
    if (!flock(file, LOCK_EX | LOCK_NB) && is_still_at(file, draft)) unlink(draft);
    close(file);
}

/* Takes the first name that no living writer has, so that killed ones leave no pile behind. */
static int create_draft(const char *target, mode_t mode, char *draft, size_t capacity) {
    for (unsigned number = 0;; number++) {
        snprintf(draft, capacity, "%s.ingot-%u.part", target, number);
        remove_if_abandoned(draft);
        int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (file < 0 && errno != EEXIST) return file;
        if (file < 0) continue;
        bool contested = flock(file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        if (!contested && is_still_at(file, draft)) return file;
        close(file);
    }
}

ig_status ig_write_file(const char *path, const ig_bytes *parts, size_t count) {
    struct stat existing;
    bool exists = !stat(path, &existing);
    if (exists && !S_ISREG(existing.st_mode)) return write_in_place(path, parts, count);
    char resolved[PATH_MAX], draft[PATH_MAX + 32];
    const char *target = exists && realpath(path, resolved) ? resolved : path;
    int file = create_draft(target, exists ? existing.st_mode & 0777 : 0666, draft, sizeof draft);
    if (file < 0) return file_error("write", path);
    bool whole = write_parts(file, parts, count) && !fsync(file);
    ig_status status = whole ? IG_OK : file_error("write", path);
    /* If it was deleted, the name may be another writer's by now. */
    bool is_ours = is_still_at(file, draft);
    if (!status && !is_ours)
        status = ig_fail(IG_IO_ERROR, "cannot write '%s': '%s' was deleted", path, draft);
    if (!status && rename(draft, target)) status = file_error("replace", path);
    if (status && is_ours) unlink(draft);
    close(file);
    return status;
}

/* ---- Finding, locking and making ---- */

bool ig_examine_file(const char *path, ig_file_facts *facts) {
    struct stat found;
    if (stat(path, &found)) return false;
    *facts = (ig_file_facts){S_ISREG(found.st_mode), found.st_size, found.st_dev, found.st_ino};
    return true;
}

bool ig_is_missing(const char *path) {
    return access(path, F_OK) && errno == ENOENT;
}

static void unlock(void *file) {
    if (*(int *)file >= 0) close(*(int *)file);
    *(int *)file = -1;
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

static void remove_file(void *path) {
    unlink(path);
}

ig_status ig_temporary_file(ig_arena *arena, const char **path) {
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/tmp";
    char *name = ig_format(arena, "%s/ingot-XXXXXX", folder);
    ig_arena_defer(arena, remove_file, name);
    int file = mkstemp(name);
    if (file < 0) return file_error("write in", folder);
    close(file);
    *path = name;
    return IG_OK;
}

static void close_folder(void *slot) {
    DIR **folder = slot;
    if (*folder) closedir(*folder);
    *folder = NULL;
}

ig_status ig_read_folder(ig_arena *arena, const char *path, ig_paths *names) {
    DIR **folder = IG_NEW(arena, DIR *, 1);
    ig_arena_defer(arena, close_folder, folder);
    *folder = opendir(path);
    if (!*folder) return file_error("open folder", path);
    for (const struct dirent *entry; (entry = readdir(*folder));)
        IG_PUSH(arena, *names, ig_format(arena, "%s", entry->d_name));
    close_folder(folder);
    return IG_OK;
}

void ig_make_folders(ig_arena *arena, const char *path) {
    if (!mkdir(path, 0700) || errno != ENOENT) return;
    const char *parent = ig_folder_of(arena, path);
    if (strlen(parent) < strlen(path)) ig_make_folders(arena, parent);
    mkdir(path, 0700);
}
