/* Console lines, in trtexec's format. Control characters in them are shown as escapes, since names
 * and messages come from users' files. */
#ifndef IG_CLI_CONSOLE_H
#define IG_CLI_CONSOLE_H

#include "tools/common.h"

#include <stdio.h>

void ig_info(const char *format, ...) IG_PRINTF(1, 2);
void ig_warn(const char *format, ...) IG_PRINTF(1, 2);
/* Consumes the status. */
void ig_print_error(ig_status status);
/* An ig_log_fn. `verbose` points at a bool. */
void ig_print_library_message(void *verbose, ig_log_level level, const char *message);

/* Sends all later lines to standard error, which leaves standard output to one JSON document. */
void ig_reserve_stdout(void);
FILE *ig_info_stream(void);

/* For lines that are written piece by piece. `level` is I, V, W or E. */
FILE *ig_start_line(char level);
void ig_print_text(FILE *stream, const char *text, size_t size);

#endif
