/* The names that Windows uses. */
#include "base/conventions.h"

const ig_system_conventions ig_conventions = {
    .separators = "\\/",
    .list_separator = ";",
    .has_drives = true,
    .home_variable = "USERPROFILE",
    .cuda_driver = "nvcuda.dll",
    .nvrtc = {"nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"},
    .nvrtc_builtins = "nvrtc-builtins64_%d%d.dll",
    .toolkit_variable = "CUDA_PATH",
    .toolkit_folders = {"bin/x64", "bin"},
    .jpeg = "turbojpeg.dll",
    .png = "libpng16.dll",
    .webp = "libwebp.dll",
    .tiff = "tiff.dll",
    .jpeg2000 = "openjp2.dll",
};
