/* The names that Linux uses. */
#include "base/conventions.h"

const ig_system_conventions ig_conventions = {
    .separators = "/",
    .list_separator = ":",
    .home_variable = "HOME",
    .cuda_driver = "libcuda.so.1",
    .nvrtc = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"},
    .nvrtc_builtins = "libnvrtc-builtins.so.%d.%d",
    .toolkit_variable = "CUDA_HOME",
    .toolkit_folders = {"lib64", "lib"},
    .usual_toolkit = "/usr/local/cuda",
    .jpeg = "libturbojpeg.so.0",
    .png = "libpng16.so.16",
    .webp = "libwebp.so.7",
    .tiff = "libtiff.so.6",
    .jpeg2000 = "libopenjp2.so.7",
};
