/* The choices that shape a build, and their form inside an engine file. */
#ifndef IG_RUNTIME_SETTINGS_H
#define IG_RUNTIME_SETTINGS_H

#include "base/pattern.h"
#include "runtime/precision.h"

enum { IG_SHAPE_ROLES = IG_SHAPE_MAX + 1, IG_HIGHEST_LEVEL = 5, IG_MOST_PROFILES = 64 };

typedef struct ig_shape_hint {
    const char *input; /* a name, or a pattern with one `*` */
    int profile;
    ig_shape_role role;
    int rank;
    int64_t dim[IG_MAX_RANK];
} ig_shape_hint;

/* What a settings' device is if it is not the number of a GPU. Engine files hold these numbers. */
enum { IG_ANY_DEVICE = -1, IG_CPU_DEVICE = -2, IG_FASTEST_DEVICE = -3 };

typedef struct ig_settings {
    int level;
    bool reference;
    int device;
    bool tf32;
    ig_precision precision;
    IG_LIST(const char *) targets; /* to make more plans for */
    IG_LIST(ig_shape_hint) shapes; /* in the order of their profiles */
    int last_profile;
    bool limits_workspace;
    size_t workspace;
} ig_settings;

bool ig_hint_matches(const ig_shape_hint *hint, const char *input);
/* The shape for an input in a profile and role, or NULL if it has none in any role. A role that was
 * not given borrows from its neighbours: min and max from opt first, and opt from max first. */
const ig_shape_hint *ig_find_shape(const ig_settings *settings, int profile, const char *input,
                                   ig_shape_role role);

ig_bytes ig_encode_settings(ig_arena *arena, const ig_settings *settings);
ig_status ig_decode_settings(ig_arena *arena, ig_bytes bytes, ig_settings *settings);

#endif
