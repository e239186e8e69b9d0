/* Errors and log messages. */
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct ig_error {
    ig_code code;
    const char *message; /* stored right after this struct */
};

static struct ig_error no_memory = {IG_NO_MEMORY, "out of memory"};

ig_status ig_no_memory(void) {
    return &no_memory;
}

static ig_status make_error(ig_code code, const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    ig_status error = length < 0 ? NULL : malloc(sizeof *error + (size_t)length + 1);
    if (!error) return &no_memory;
    char *text = (char *)(error + 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    *error = (struct ig_error){code, text};
    return error;
}

ig_status ig_fail(ig_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ig_status error = make_error(code, format, arguments);
    va_end(arguments);
    return error;
}

ig_status ig_where(ig_status status, const char *format, ...) {
    if (!status) return IG_OK;
    va_list arguments;
    va_start(arguments, format);
    ig_status place = make_error(status->code, format, arguments);
    va_end(arguments);
    if (place == &no_memory) return status;
    ig_status joined = ig_fail(status->code, "%s: %s", place->message, status->message);
    ig_status_free(place);
    ig_status_free(status);
    return joined;
}

ig_status ig_first_failure(ig_status first, ig_status second) {
    if (first) ig_status_free(second);
    return first ? first : second;
}

ig_status ig_recode(ig_status status, ig_code from, ig_code to) {
    if (status && status != &no_memory && status->code == from) status->code = to;
    return status;
}

ig_code ig_status_code(ig_status status) {
    return status ? status->code : IG_SUCCESS;
}

const char *ig_status_message(ig_status status) {
    return status ? status->message : "success";
}

void ig_status_free(ig_status status) {
    if (status != &no_memory) free(status);
}

void ig_log(const ig_logger *logger, ig_log_level level, const char *format, ...) {
    if (!logger || !logger->write) return;
    va_list arguments;
    va_start(arguments, format);
    ig_status note = make_error(IG_SUCCESS, format, arguments);
    va_end(arguments);
    logger->write(logger->user, level, note->message);
    ig_status_free(note);
}
