/* The build's progress bar. */
#include "progress.h"

#include "tools/common.h"

#include <stdio.h>
#include <string.h>

enum { BAR_WIDTH = 30 };
#define SECONDS_BETWEEN_DRAWINGS 0.1

static const char *drawn_phase; /* NULL while no bar is on the screen */
static double drawn_at;

void ig_erase_progress(void) {
    if (!drawn_phase) return;
    fputs("\r\x1b[K", stderr);
    fflush(stderr);
    drawn_phase = NULL;
}

static bool draw(void *user, const char *phase, size_t done, size_t total) {
    (void)user;
    if (phase == drawn_phase && ig_seconds() - drawn_at < SECONDS_BETWEEN_DRAWINGS) return true;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', total ? BAR_WIDTH * done / total : 0);
    fprintf(stderr, "\r%-8s [%-*s] %zu/%zu\x1b[K", phase, BAR_WIDTH, bar, done, total);
    fflush(stderr);
    drawn_phase = phase;
    drawn_at = ig_seconds();
    return true;
}

void ig_show_progress(ig_options *options) {
    if (ig_has_terminal()) ig_options_set_progress(options, draw, NULL);
}
