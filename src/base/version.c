/* The release and the digest of the sources, which the build generates. */
#include "base/version.h"

#include <ingot/types.h>

#include "build_id.h"

const char *ig_version(void) {
    return IG_VERSION;
}

const char *ig_build_id(void) {
    return IG_VERSION "+" IG_SOURCE_DIGEST;
}
