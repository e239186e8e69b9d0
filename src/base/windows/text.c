/* Converts text, paths and error messages. */
#include "base/windows/text.h"

#include <string.h>
#include <wchar.h>

/* A folder must leave room in MAX_PATH for a short name. */
enum { LONGEST_PLAIN_PATH = MAX_PATH - 13, LONGEST_MESSAGE = 512, BYTES_PER_UNIT = 3 };

static bool too_long(void) {
    SetLastError(ERROR_FILENAME_EXCED_RANGE);
    return false;
}

bool ig_widen(const char *text, ig_wide_text *wide) {
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide->units, IG_LONGEST_PATH))
        return true;
    return GetLastError() == ERROR_INSUFFICIENT_BUFFER && too_long();
}

/* C:\a becomes \\?\C:\a, and \\server\a becomes \\?\UNC\server\a. */
static bool escape_length_limit(wchar_t *path) {
    bool is_remote = path[0] == L'\\';
    if (is_remote && (path[2] == L'?' || path[2] == L'.') && path[3] == L'\\') return true;
    const wchar_t *prefix = is_remote ? L"\\\\?\\UNC" : L"\\\\?\\", *rest = path + is_remote;
    size_t added = wcslen(prefix), kept = wcslen(rest) + 1;
    if (added + kept > IG_LONGEST_PATH) return too_long();
    wmemmove(path + added, rest, kept);
    wmemcpy(path, prefix, added);
    return true;
}

bool ig_widen_path(const char *path, ig_wide_text *wide) {
    ig_wide_text given;
    if (!ig_widen(path, &given)) return false;
    DWORD length = GetFullPathNameW(given.units, IG_LONGEST_PATH, wide->units, NULL);
    if (length >= IG_LONGEST_PATH) return too_long();
    return length > LONGEST_PLAIN_PATH ? escape_length_limit(wide->units) : length > 0;
}

const char *ig_narrow_text(ig_arena *arena, const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = IG_NEW(arena, char, size + 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size, NULL, NULL);
    return narrow;
}

static bool is_lack_of_memory(DWORD error) {
    return error == ERROR_NOT_ENOUGH_MEMORY || error == ERROR_OUTOFMEMORY ||
           error == ERROR_COMMITMENT_LIMIT;
}

ig_status ig_system_error(const char *action, const char *path) {
    DWORD error = GetLastError();
    wchar_t wide[LONGEST_MESSAGE];
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                                      FORMAT_MESSAGE_MAX_WIDTH_MASK,
                                  NULL, error, 0, wide, LONGEST_MESSAGE, NULL);
    while (length && wcschr(L". \r\n", wide[length - 1])) length--;
    char words[LONGEST_MESSAGE * BYTES_PER_UNIT];
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, words, sizeof words, NULL, NULL);
    return ig_fail(is_lack_of_memory(error) ? IG_NO_MEMORY : IG_IO_ERROR,
                   "cannot %s '%s': %.*s (error %lu)", action, path, size, words, error);
}
