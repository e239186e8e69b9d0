/* Errors as values. The code that fails says what is wrong; its callers add where. */
#ifndef IG_BASE_STATUS_H
#define IG_BASE_STATUS_H

#include <ingot/types.h>

/* Has the compiler check a function's format against its arguments. To MinGW, plain `printf` means
 * Microsoft's dialect, which has no %zu. */
#ifdef __MINGW32__
#define IG_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define IG_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif

#define IG_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Never NULL: if the message cannot be stored, the result is ig_no_memory(). */
__attribute__((returns_nonnull)) ig_status ig_fail(ig_code code, const char *format, ...)
    IG_PRINTF(2, 3);
/* Allocates nothing. */
__attribute__((returns_nonnull)) ig_status ig_no_memory(void);
/* Consumes `status` and returns it as "<where>: <message>". Success passes through. */
ig_status ig_where(ig_status status, const char *format, ...) IG_PRINTF(2, 3);
/* Consumes both, and returns the first that is a failure. */
ig_status ig_first_failure(ig_status first, ig_status second);
/* Changes the code of a status that is `from`. */
ig_status ig_recode(ig_status status, ig_code from, ig_code to);

typedef struct ig_logger {
    ig_log_fn write; /* NULL drops messages */
    void *user;
} ig_logger;

/* `logger` may be NULL. */
void ig_log(const ig_logger *logger, ig_log_level level, const char *format, ...) IG_PRINTF(3, 4);

/* Returns from the calling function if `call` fails. */
#define IG_TRY(call)                                                                               \
    do {                                                                                           \
        ig_status ig_tried = (call);                                                               \
        if (ig_tried) return ig_tried;                                                             \
    } while (0)

#endif
