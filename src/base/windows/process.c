/* The environment, libraries, memory, time, processors, threads and the console on Windows. */
#include "base/os.h"

#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/windows/text.h"

/* ---- The environment ---- */

const char *ig_path_variable(ig_arena *arena, const char *name) {
    ig_wide_text wide;
    DWORD size = ig_widen(name, &wide) ? GetEnvironmentVariableW(wide.units, NULL, 0) : 0;
    if (!size) return NULL;
    wchar_t *value = IG_NEW(arena, wchar_t, size);
    GetEnvironmentVariableW(wide.units, value, size);
    return ig_narrow_text(arena, value);
}

const char *ig_cache_home(ig_arena *arena) {
    const char *caches = ig_path_variable(arena, "LOCALAPPDATA");
    return caches && *caches ? caches : NULL;
}

/* ---- Shared libraries ---- */

/* Neither the working folder nor PATH is searched, since anyone's DLL may lie there. */
static HMODULE load_library(const char *path) {
    ig_wide_text wide;
    bool is_bare = ig_name_of(path) == path;
    if (!(is_bare ? ig_widen(path, &wide) : ig_widen_path(path, &wide))) return NULL;
    DWORD beside_it = is_bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
    return LoadLibraryExW(wide.units, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside_it);
}

ig_status ig_open_library(const char *path, void **library) {
    /* A damaged file would otherwise open a dialog. */
    DWORD previous;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &previous);
    *library = load_library(path);
    ig_status status = *library ? IG_OK : ig_system_error("load", path);
    SetThreadErrorMode(previous, NULL);
    return ig_recode(status, IG_IO_ERROR, IG_UNSUPPORTED);
}

void *ig_find_symbol(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}

/* ---- Memory, time and processors ---- */

/* Huge pages need a privilege that few users have. */
void *ig_os_alloc(size_t size) {
    return size > PTRDIFF_MAX ? NULL : _aligned_malloc(size ? size : 1, IG_ALIGNMENT);
}

void ig_os_free(void *block) {
    _aligned_free(block);
}

double ig_seconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

void ig_sleep(double seconds) {
    Sleep((DWORD)fmin(ceil(1e3 * fmax(seconds, 0)), INFINITE - 1));
}

int ig_usable_cpus(void) {
    /* The mask is empty if the process spans groups of processors. */
    DWORD_PTR allowed, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        return __builtin_popcountll(allowed);
    return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

static const char *processor_fact(ig_arena *arena, const wchar_t *name) {
    wchar_t value[256];
    DWORD size = sizeof value;
    if (RegGetValueW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
                     name, RRF_RT_REG_SZ, NULL, value, &size))
        return "";
    return ig_narrow_text(arena, value);
}

const char *ig_processor_name(ig_arena *arena) {
    return ig_format(arena, "%s %s", processor_fact(arena, L"ProcessorNameString"),
                     processor_fact(arena, L"Identifier"));
}

/* ---- Threads and the console ---- */

bool ig_start_thread(void *(*run)(void *), void *argument) {
    /* The thread runs until the process ends, so its code must never be unloaded. */
    HMODULE self;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)(void *)run, &self);
    pthread_t thread;
    bool running = !pthread_create(&thread, NULL, run, argument);
    if (running) pthread_detach(thread);
    return running;
}

/* Windows has no fork. */
void ig_on_fork(void (*in_child)(void)) {
    (void)in_child;
}

static UINT shells_code_page;

static void restore_console(void) {
    fflush(NULL);
    SetConsoleOutputCP(shells_code_page);
}

void ig_set_up_console(void) {
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    shells_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);
}

bool ig_has_terminal(void) {
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(console, &mode) &&
           SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}
