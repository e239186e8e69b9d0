# For the tests alone: the kernels with AVX-512's 16 lanes and 32 registers, over the compiler's
# portable vectors. It is built where the real ones cannot run.

set(wanted OFF)
if(EXISTS /proc/cpuinfo AND NOT INGOT_SANITIZE AND NOT INGOT_SANITIZE_THREADS)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX " avx512vl" LIMIT_COUNT 1)
  if(NOT has_avx512)
    set(wanted ON)
  endif()
endif()
option(INGOT_TEST_WIDE "Test the 16-lane kernels over portable vectors" ${wanted})
if(NOT INGOT_TEST_WIDE)
  return()
endif()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/cpu/kernels/*.c)
add_library(ingot_wide STATIC ${kernels})
target_include_directories(ingot_wide PRIVATE src)
target_compile_definitions(ingot_wide PRIVATE IG_ISA_WIDE INTERFACE IG_TEST_WIDE)
# -Og unrolls nothing, which is what makes it quick to compile. Its guesses at what is left
# uninitialised are poor, and no vector is passed to code outside.
target_compile_options(ingot_wide PRIVATE -Og -Wno-uninitialized -Wno-psabi)
target_link_libraries(ingot_wide PRIVATE ingot_static)
target_link_libraries(ingot_test_support PRIVATE ingot_wide)
# clang-tidy takes one command for each file, which should be that of the product.
set_target_properties(ingot_wide PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
