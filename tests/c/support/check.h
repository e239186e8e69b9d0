/* cmocka, and assertions on statuses. */
#ifndef IG_TESTS_CHECK_H
#define IG_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <ingot/ingot.h>

#define assert_ok(status) check_ok(status, __FILE__, __LINE__)
/* The call fails, and its message holds `text`. */
#define assert_fails(status, text) check_fails(status, text, __FILE__, __LINE__)

void check_ok(ig_status status, const char *file, int line);
void check_fails(ig_status status, const char *text, const char *file, int line);

#endif
