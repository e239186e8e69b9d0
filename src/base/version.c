/* The release, which the build passes in. */
#include <ingot/ingot.h>

const char *ig_version(void) {
    return IG_VERSION;
}
