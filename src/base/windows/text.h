/* Between ingot's UTF-8 and Windows' UTF-16, whatever the process's code page. */
#ifndef IG_BASE_WINDOWS_TEXT_H
#define IG_BASE_WINDOWS_TEXT_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/arena.h"

enum { IG_LONGEST_PATH = 4096 };

typedef struct ig_wide_text {
    wchar_t units[IG_LONGEST_PATH];
} ig_wide_text;

/* These two set the thread's last error when they fail. */
bool ig_widen(const char *text, ig_wide_text *wide);
/* Absolute, and in the form that escapes MAX_PATH if it needs that. */
bool ig_widen_path(const char *path, ig_wide_text *wide);

const char *ig_narrow_text(ig_arena *arena, const wchar_t *text);

/* "cannot <action> '<path>': " and the system's words for the thread's last error. */
ig_status ig_system_error(const char *action, const char *path);

#endif
