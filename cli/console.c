/* Writes console lines. */
#include "console.h"
#include "progress.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool stdout_is_reserved;

void ig_reserve_stdout(void) {
    stdout_is_reserved = true;
}

FILE *ig_info_stream(void) {
    return stdout_is_reserved ? stderr : stdout;
}

FILE *ig_start_line(char level) {
    FILE *stream = level == 'I' || level == 'V' ? ig_info_stream() : stderr;
    ig_erase_progress();
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
    fprintf(stream, "[%s] [%c] ", stamp, level);
    return stream;
}

void ig_print_text(FILE *stream, const char *text, size_t size) {
    const uint8_t *bytes = (const uint8_t *)text;
    for (size_t i = 0; i < size; i++) {
        /* U+0080 to U+009F are control characters too. */
        bool is_c1 = bytes[i] == 0xC2 && i + 1 < size && (bytes[i + 1] & 0xE0) == 0x80;
        i += is_c1;
        if (is_c1 || bytes[i] < ' ' || bytes[i] == 0x7F)
            fprintf(stream, "\\x%02x", bytes[i]);
        else
            putc(bytes[i], stream);
    }
}

static void print_line(char level, const char *prefix, const char *text) {
    FILE *stream = ig_start_line(level);
    fputs(prefix, stream);
    ig_print_text(stream, text, strlen(text));
    putc('\n', stream);
    fflush(stream); /* Windows does not buffer by line */
}

static void print_formatted(char level, const char *format, va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0) text = NULL;
    print_line(level, "", text ? text : "(out of memory)");
    free(text);
}

void ig_info(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_formatted('I', format, arguments);
    va_end(arguments);
}

void ig_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_formatted('W', format, arguments);
    va_end(arguments);
}

void ig_print_error(ig_status status) {
    print_line('E', "", ig_status_message(status));
    ig_status_free(status);
}

void ig_print_library_message(void *verbose, ig_log_level level, const char *message) {
    static const char letters[] = {
        [IG_LOG_VERBOSE] = 'V', [IG_LOG_INFO] = 'I', [IG_LOG_WARNING] = 'W'};
    if (level != IG_LOG_VERBOSE || *(const bool *)verbose)
        print_line(letters[level], "[ingot] ", message);
}
