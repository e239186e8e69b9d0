# Embeds each file of src/cuda/kernels as text, which NVRTC compiles when an engine is built.
# Sets `embedded` to the C files that result.

# Appends to the list a C file that defines `symbol` as the file's text.
function(ingot_embed list text symbol)
  set(source ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
  add_custom_command(OUTPUT ${source} DEPENDS ${text} cmake/embed.cmake
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${text} -DOUTPUT=${source} -DSYMBOL=${symbol}
                             -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
                     VERBATIM)
  set(${list} ${${list}} ${source} PARENT_SCOPE)
endfunction()

file(GLOB texts CONFIGURE_DEPENDS src/cuda/kernels/*.cu src/cuda/kernels/*.cuh src/cuda/kernels/*.h)
set(folder ${PROJECT_BINARY_DIR}/embedded)
set(declarations "")
foreach(text ${texts})
  get_filename_component(name ${text} NAME)
  string(REGEX REPLACE "\\.cu$" "" name ${name})
  string(MAKE_C_IDENTIFIER ig_cuda_${name} symbol)
  ingot_embed(embedded ${text} ${symbol})
  string(APPEND declarations "extern const char ${symbol}[];\n")
endforeach()
file(CONFIGURE OUTPUT ${folder}/embedded_kernels.h CONTENT "${declarations}")
include_directories(${folder})
