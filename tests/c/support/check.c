#include "support/check.h"

#include <string.h>

void check_ok(ig_status status, const char *file, int line) {
    if (!status) return;
    print_error("unexpected failure: %s\n", ig_status_message(status));
    ig_status_free(status);
    _fail(file, line);
}

void check_fails(ig_status status, const char *text, const char *file, int line) {
    bool matches = status && strstr(ig_status_message(status), text);
    if (!matches) print_error("expected '%s', found '%s'\n", text, ig_status_message(status));
    ig_status_free(status);
    if (!matches) _fail(file, line);
}
