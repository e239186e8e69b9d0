# What MinGW needs in order to compile ingot's C as Linux does.

# C99's printf and strtod in place of Microsoft's, and localtime_r.
add_compile_definitions(__USE_MINGW_ANSI_STDIO=1 _POSIX_THREAD_SAFE_FUNCTIONS _WIN32_WINNT=0x0A00)
# GCC spills AVX registers with aligned moves, to a stack that it aligns to only 16 bytes.
add_compile_options(-Wa,-muse-unaligned-vector-move)
# No DLL of MinGW's is needed at run time, and a program has as much stack as on Linux.
add_link_options(-static LINKER:--stack,8388608)
