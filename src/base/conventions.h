/* How this system spells paths, and what it calls the libraries that ingot loads. */
#ifndef IG_BASE_CONVENTIONS_H
#define IG_BASE_CONVENTIONS_H

#include <stdbool.h>

enum { IG_NVRTC_RELEASES = 3, IG_TOOLKIT_FOLDERS = 2 };

typedef struct ig_system_conventions {
    const char *separators;     /* between the parts of a path */
    const char *list_separator; /* between the paths in one variable */
    bool has_drives;
    const char *home_variable;

    const char *cuda_driver;
    const char *nvrtc[IG_NVRTC_RELEASES]; /* of CUDA 13, of 12, and of 11.2 to 11.8 */
    const char *nvrtc_builtins;           /* a format, for NVRTC's major and minor version */
    const char *toolkit_variable;         /* names the CUDA toolkit's folder */
    const char *toolkit_folders[IG_TOOLKIT_FOLDERS]; /* within that, those of its libraries */
    const char *usual_toolkit;                       /* NULL if it has no usual folder */

    const char *jpeg, *png, *webp, *tiff, *jpeg2000;
} ig_system_conventions;

extern const ig_system_conventions ig_conventions;

#endif
