/* Files and folders on Windows. */
#include "base/os.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/windows/text.h"

/* Windows cannot replace a file that is mapped. So small ones, such as caches, are copied. */
enum { LARGEST_COPIED = 16 << 20, LARGEST_WRITE = 1 << 26 };
/* Another process, or a virus scanner, may have a file open for a moment. */
enum { ATTEMPTS = 50, MILLISECONDS_BETWEEN_ATTEMPTS = 20 };
enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

/* NULL on failure. */
static HANDLE open_file(const char *path, DWORD access, DWORD sharing, DWORD disposition) {
    ig_wide_text wide;
    if (!ig_widen_path(path, &wide)) return NULL;
    DWORD folders_too = access ? 0 : FILE_FLAG_BACKUP_SEMANTICS;
    HANDLE file = CreateFileW(wide.units, access, sharing, NULL, disposition, folders_too, NULL);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

static void close_handle(void *slot) {
    HANDLE *handle = slot;
    if (*handle) CloseHandle(*handle);
    *handle = NULL;
}

static HANDLE *handle_slot(ig_arena *arena) {
    HANDLE *slot = IG_NEW(arena, HANDLE, 1);
    ig_arena_defer(arena, close_handle, slot);
    return slot;
}

static bool is_worth_repeating(int attempt) {
    DWORD error = GetLastError();
    if (attempt == ATTEMPTS || (error != ERROR_SHARING_VIOLATION && error != ERROR_ACCESS_DENIED))
        return false;
    Sleep(MILLISECONDS_BETWEEN_ATTEMPTS);
    return true;
}

static DWORD attributes_of(const char *path) {
    ig_wide_text wide;
    return ig_widen_path(path, &wide) ? GetFileAttributesW(wide.units) : INVALID_FILE_ATTRIBUTES;
}

static bool is_folder(const char *path) {
    DWORD attributes = attributes_of(path);
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

static void remove_file(void *path) {
    ig_wide_text wide;
    if (ig_widen_path(path, &wide)) DeleteFileW(wide.units);
}

/* ---- Mapped files ---- */

typedef struct mapping {
    HANDLE file;
    void *view, *copy; /* at most one */
} mapping;

static void unmap(void *argument) {
    mapping *m = argument;
    if (m->view) UnmapViewOfFile(m->view);
    ig_os_free(m->copy);
    close_handle(&m->file);
}

static ig_status copy_contents(mapping *m, const char *path, DWORD size, ig_bytes *contents) {
    m->copy = ig_os_alloc(size);
    if (!m->copy) return ig_no_memory();
    if (!ReadFile(m->file, m->copy, size, &size, NULL)) return ig_system_error("read", path);
    close_handle(&m->file);
    *contents = (ig_bytes){m->copy, size};
    return IG_OK;
}

static ig_status view_contents(mapping *m, const char *path, size_t size, ig_bytes *contents) {
    HANDLE section = CreateFileMappingW(m->file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (section) m->view = MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0);
    ig_status status = m->view ? IG_OK : ig_system_error("map", path);
    close_handle(&section);
    if (m->view) *contents = (ig_bytes){m->view, size};
    return status;
}

ig_status ig_map_file(ig_arena *arena, const char *path, ig_bytes *contents) {
    *contents = (ig_bytes){"", 0};
    if (is_folder(path)) return ig_fail(IG_IO_ERROR, "cannot read '%s': it is a folder", path);
    mapping *m = IG_NEW(arena, mapping, 1);
    ig_arena_defer(arena, unmap, m);
    for (int attempt = 1; !m->file; attempt++) {
        m->file = open_file(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, OPEN_EXISTING);
        if (!m->file && !is_worth_repeating(attempt)) return ig_system_error("open", path);
    }
    if (GetFileType(m->file) != FILE_TYPE_DISK)
        return ig_fail(IG_IO_ERROR, "cannot read '%s': it is not a regular file", path);
    LARGE_INTEGER size;
    if (!GetFileSizeEx(m->file, &size)) return ig_system_error("read", path);
    if (size.QuadPart <= LARGEST_COPIED) return copy_contents(m, path, size.LowPart, contents);
    return view_contents(m, path, (size_t)size.QuadPart, contents);
}

/* A mapped file stays open without FILE_SHARE_WRITE, so nothing can have written to it. */
ig_status ig_check_mapped_files(const ig_arena *arena) {
    (void)arena;
    return IG_OK;
}

void ig_release_mapped_pages(const ig_arena *arena, ig_bytes part) {
    MEMORY_BASIC_INFORMATION region;
    if (!VirtualQuery(part.data, &region, sizeof region)) return;
    for (const ig_cleanup *c = arena->cleanups; c; c = c->next) {
        const mapping *m = c->argument;
        /* Unlocking pages that are not locked takes them out of the working set. */
        if (c->run == unmap && m->view && m->view == region.AllocationBase)
            VirtualUnlock((void *)part.data, part.size);
    }
}

/* ---- Writing ---- */

static bool write_all(HANDLE file, ig_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        DWORD size = (DWORD)ig_min((int64_t)(bytes.size - done), LARGEST_WRITE);
        if (!WriteFile(file, (const char *)bytes.data + done, size, &size, NULL)) return false;
        done += size;
    }
    return true;
}

static bool write_parts(HANDLE file, const ig_bytes *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!write_all(file, parts[i])) return false;
    return true;
}

/* For a device or a pipe, such as NUL, which cannot be replaced. */
static ig_status write_in_place(const char *path, const ig_bytes *parts, size_t count) {
    HANDLE file = open_file(path, GENERIC_WRITE, SHARE_ALL, OPEN_EXISTING);
    bool whole = file && write_parts(file, parts, count);
    ig_status status = whole ? IG_OK : ig_system_error("write", path);
    close_handle(&file);
    return status;
}

/* Takes the first name that no living writer has open, so that killed ones leave no pile behind. */
static HANDLE create_draft(const char *target, char *draft, size_t capacity) {
    for (unsigned number = 0;; number++) {
        snprintf(draft, capacity, "%s.ingot-%u.part", target, number);
        HANDLE file = open_file(draft, GENERIC_WRITE, FILE_SHARE_DELETE, CREATE_ALWAYS);
        if (file || GetLastError() != ERROR_SHARING_VIOLATION) return file;
    }
}

static ig_status replace_file(const char *draft, const char *path) {
    ig_wide_text from, to;
    if (!ig_widen_path(draft, &from) || !ig_widen_path(path, &to))
        return ig_system_error("replace", path);
    for (int attempt = 1; !MoveFileExW(from.units, to.units, MOVEFILE_REPLACE_EXISTING); attempt++)
        if (!is_worth_repeating(attempt))
            return ig_system_error(attempt > 1 ? "replace the open or protected file" : "replace",
                                   path);
    return IG_OK;
}

/* In full, the name of a device or a pipe starts so. Opening a pipe to ask would use it up. */
static bool is_device(const char *path) {
    ig_wide_text wide;
    return ig_widen_path(path, &wide) && wcsncmp(wide.units, L"\\\\.\\", 4) == 0;
}

ig_status ig_write_file(const char *path, const ig_bytes *parts, size_t count) {
    if (is_folder(path)) return ig_fail(IG_IO_ERROR, "cannot write '%s': it is a folder", path);
    if (is_device(path)) return write_in_place(path, parts, count);
    char draft[4 * IG_LONGEST_PATH];
    HANDLE file = create_draft(path, draft, sizeof draft);
    if (!file) return ig_system_error("write", path);
    bool whole = write_parts(file, parts, count) && FlushFileBuffers(file);
    ig_status status = whole ? replace_file(draft, path) : ig_system_error("write", path);
    if (status) remove_file(draft);
    CloseHandle(file);
    return status;
}

/* ---- Finding, locking and making ---- */

bool ig_examine_file(const char *path, ig_file_facts *facts) {
    *facts = (ig_file_facts){0};
    if (is_device(path)) return true;
    HANDLE file = open_file(path, 0, SHARE_ALL, OPEN_EXISTING);
    BY_HANDLE_FILE_INFORMATION found;
    bool known = file && GetFileInformationByHandle(file, &found);
    close_handle(&file);
    if (!known) return false;
    *facts = (ig_file_facts){.is_regular = !(found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY),
                             .size = (int64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow,
                             .volume = found.dwVolumeSerialNumber,
                             .number = (uint64_t)found.nFileIndexHigh << 32 | found.nFileIndexLow};
    return true;
}

const char *ig_real_path(ig_arena *arena, const char *path) {
    HANDLE file = is_device(path) ? NULL : open_file(path, 0, SHARE_ALL, OPEN_EXISTING);
    ig_wide_text real;
    DWORD length = file ? GetFinalPathNameByHandleW(file, real.units, IG_LONGEST_PATH, 0) : 0;
    close_handle(&file);
    if (!length || length >= IG_LONGEST_PATH) return NULL;
    /* It comes as \\?\C:\a, or as \\?\UNC\server\a. */
    const char *plain = ig_narrow_text(arena, real.units) + strlen("\\\\?\\");
    return strncmp(plain, "UNC\\", 4) ? plain : ig_format(arena, "\\%s", plain + strlen("UNC"));
}

bool ig_is_missing(const char *path) {
    if (attributes_of(path) != INVALID_FILE_ATTRIBUTES) return false;
    return GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND;
}

/* An open file cannot be replaced, so the lock is on another beside it. */
ig_status ig_lock_file(ig_arena *arena, const char *path) {
    HANDLE *lock = handle_slot(arena);
    *lock = open_file(ig_format(arena, "%s.lock", path), GENERIC_WRITE,
                      FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_ALWAYS);
    if (!*lock) return ig_system_error("write", path);
    if (!LockFileEx(*lock, LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &(OVERLAPPED){0}))
        return ig_system_error("lock", path);
    return ig_is_missing(path) ? ig_write_file(path, NULL, 0) : IG_OK;
}

ig_status ig_temporary_file(ig_arena *arena, const char **path) {
    wchar_t folder[MAX_PATH + 1] = L"", name[MAX_PATH];
    if (!GetTempPathW(IG_COUNT_OF(folder), folder) || !GetTempFileNameW(folder, L"ig", 0, name))
        return ig_system_error("write in", "%TEMP%");
    *path = ig_narrow_text(arena, name);
    ig_arena_defer(arena, remove_file, (void *)*path);
    return IG_OK;
}

static void end_search(void *slot) {
    HANDLE *search = slot;
    if (*search != INVALID_HANDLE_VALUE) FindClose(*search);
    *search = INVALID_HANDLE_VALUE;
}

ig_status ig_read_folder(ig_arena *arena, const char *path, ig_paths *names) {
    HANDLE *search = ig_duplicate(arena, &(HANDLE){INVALID_HANDLE_VALUE}, sizeof *search);
    ig_arena_defer(arena, end_search, search);
    ig_wide_text pattern;
    WIN32_FIND_DATAW entry;
    if (ig_widen_path(ig_format(arena, "%s%s*", path, *ig_name_of(path) ? "/" : ""), &pattern))
        *search = FindFirstFileW(pattern.units, &entry);
    if (*search == INVALID_HANDLE_VALUE) return ig_system_error("open folder", path);
    do {
        IG_PUSH(arena, *names, ig_narrow_text(arena, entry.cFileName));
    } while (FindNextFileW(*search, &entry));
    end_search(search);
    return IG_OK;
}

/* A folder takes its parent's permissions, which under a user's profile are that user's alone. */
void ig_make_folders(ig_arena *arena, const char *path) {
    ig_wide_text wide;
    if (!ig_widen_path(path, &wide) || CreateDirectoryW(wide.units, NULL)) return;
    if (GetLastError() != ERROR_PATH_NOT_FOUND) return;
    const char *parent = ig_folder_of(arena, path);
    if (strlen(parent) < strlen(path)) ig_make_folders(arena, parent);
    CreateDirectoryW(wide.units, NULL);
}
