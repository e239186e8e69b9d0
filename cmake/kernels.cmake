# Embeds each file of src/cuda/kernels as text, which NVRTC compiles when an engine is built.
# Sets `embedded` to the C files that result.

file(GLOB texts CONFIGURE_DEPENDS src/cuda/kernels/*.cu src/cuda/kernels/*.cuh src/cuda/kernels/*.h)
set(folder ${PROJECT_BINARY_DIR}/embedded)
set(declarations "")
foreach(text ${texts})
  get_filename_component(name ${text} NAME)
  string(REGEX REPLACE "\\.cu$" "" name ${name})
  string(MAKE_C_IDENTIFIER ig_cuda_${name} symbol)
  add_custom_command(OUTPUT ${folder}/${symbol}.c DEPENDS ${text} cmake/embed.cmake
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${text} -DOUTPUT=${folder}/${symbol}.c
                             -DSYMBOL=${symbol} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
                     VERBATIM)
  list(APPEND embedded ${folder}/${symbol}.c)
  string(APPEND declarations "extern const char ${symbol}[];\n")
endforeach()
file(CONFIGURE OUTPUT ${folder}/embedded_kernels.h CONTENT "${declarations}")
include_directories(${folder})
