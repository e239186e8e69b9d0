/* Values for an engine's ports: reading them from files, and binding them. */
#ifndef IG_TOOLS_VALUES_H
#define IG_TOOLS_VALUES_H

#include <ingot/ingot.h>

#include "tools/common.h"

typedef struct ig_shape {
    int rank;
    int64_t dim[IG_MAX_RANK];
} ig_shape;

/* In any letter case; `extension` has no dot. */
bool ig_has_extension(const char *path, const char *extension);
/* Reads a .npy file, a .pb file of ONNX's test data, or else raw elements. The element type must
 * be the port's. Raw elements have no shape: they come back with rank 1, and `*is_raw` set. */
ig_status ig_read_value_file(ig_arena *arena, const char *path, const ig_port *port,
                             const ig_tensor **value, bool *is_raw);
/* Reads a .pb file, whatever its element type. `*name` is "" if it has none. */
ig_status ig_read_pb_file(ig_arena *arena, const char *path, const ig_port *port, const char **name,
                          const ig_tensor **value);
/* Gives a value the shape that was asked for, if that cannot reorder its axes: the value is flat,
 * or the shapes differ only in axes of size 1. */
ig_status ig_fit_shape(ig_arena *arena, const ig_shape *shape, const ig_tensor **value);

/* Binds a value of any kind, which the context borrows. */
ig_status ig_bind_input(ig_context *context, size_t index, const ig_tensor *value);

/* One element of a real or bool tensor, in decimal. Floats have `digits` significant digits. */
typedef struct ig_number_text {
    char text[32];
} ig_number_text;
ig_number_text ig_format_element(const ig_tensor *tensor, int64_t index, int digits);

#endif
