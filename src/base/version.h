/* Which build of ingot this is. */
#ifndef IG_BASE_VERSION_H
#define IG_BASE_VERSION_H

/* The release and a digest of the library's sources. A plan is tied to it, because any change to
 * a kernel may change how its weights are packed. */
const char *ig_build_id(void);

#endif
