# libingot: `ingot` is the shared library, and `ingot_static` serves the command, Python and tests.

function(ingot_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE include src)
  target_include_directories(${name} SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
  set(INGOT_OBJECTS ${INGOT_OBJECTS} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
if(WIN32)
  set(other_system linux)
else()
  set(other_system windows)
endif()
list(FILTER sources EXCLUDE REGEX "^src/(tools|cpu/kernels|base/${other_system})/")
file(GLOB_RECURSE digested CONFIGURE_DEPENDS src/*.c src/*.h src/*.cu src/*.cuh)
set(build_id ${PROJECT_BINARY_DIR}/generated/build_id.h)
add_custom_command(OUTPUT ${build_id} DEPENDS ${digested} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${build_id} -DVERSION=${PROJECT_VERSION}
                           -P cmake/build_id.cmake)
include(cmake/kernels.cmake)
ingot_objects(ingot_core ${sources} ${embedded} ${build_id})
set_source_files_properties(src/base/version.c PROPERTIES
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)

# Everything under src/cpu/kernels is compiled once for each instruction set.
set(INGOT_ISAS scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND INGOT_ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND INGOT_ISAS neon)
endif()
# Fuzzers are slow to compile, so the first set of vectors stands in for all the sets.
if(INGOT_FUZZ)
  list(GET INGOT_ISAS 1 kept)
  list(REMOVE_AT INGOT_ISAS 1)
  foreach(isa ${INGOT_ISAS})
    add_link_options(LINKER:--defsym=ig_cpu_families_${isa}=ig_cpu_families_${kept})
  endforeach()
  set(INGOT_ISAS ${kept})
endif()
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/cpu/kernels/*.c)
foreach(isa ${INGOT_ISAS})
  string(TOUPPER ${isa} upper)
  ingot_objects(ingot_${isa} ${kernels})
  target_compile_definitions(ingot_${isa} PRIVATE IG_ISA_${upper})
  target_compile_options(ingot_${isa} PRIVATE ${${isa}_flags})
endforeach()

add_library(ingot SHARED ${INGOT_OBJECTS})
add_library(ingot_static STATIC ${INGOT_OBJECTS})
set_target_properties(ingot PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(ingot PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(ingot_static PUBLIC include)
target_link_libraries(ingot PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
target_link_libraries(ingot_static PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
if(WIN32)
  set_target_properties(ingot PROPERTIES PREFIX "")
  target_compile_definitions(ingot_core PRIVATE "IG_API=__declspec(dllexport)")
else()
  # The pool's threads run until the process ends, so their code must never be unloaded.
  target_link_options(ingot PRIVATE "LINKER:-z,nodelete")
endif()
