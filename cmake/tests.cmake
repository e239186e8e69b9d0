# Each tests/c/test_*.c is one cmocka program, with tests/c/support at hand.

file(GLOB support CONFIGURE_DEPENDS tests/c/support/*.c)
add_library(ingot_test_support STATIC ${support})
target_include_directories(ingot_test_support PUBLIC src tests/c)
target_link_libraries(ingot_test_support PUBLIC ingot_tools cmocka)

file(GLOB tests CONFIGURE_DEPENDS tests/c/test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ingot_test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  if(name MATCHES "^test_cuda_")
    add_dependencies(${name} ptxsim)
  else()
    set_tests_properties(${name} PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  endif()
endforeach()

# This one stands between the library and the allocator, to make allocations fail.
target_link_options(test_allocation PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=free
                    LINKER:--wrap=mmap,--wrap=munmap)

find_path(CUDA_TYPEDEFS_DIR cudaTypedefs.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda
          PATH_SUFFIXES include)
find_file(CUDA_STUB libcuda.so HINTS ${CUDA_TYPEDEFS_DIR}/.. PATH_SUFFIXES lib64/stubs lib/stubs
          NO_DEFAULT_PATH)
if(CUDA_TYPEDEFS_DIR AND CUDA_STUB AND EXISTS ${CUDA_TYPEDEFS_DIR}/nvrtc.h)
  target_include_directories(test_cuda_binding SYSTEM PRIVATE ${CUDA_TYPEDEFS_DIR})
  # NVRTC's struct tag is a reserved name, so its header is given ours.
  target_compile_definitions(test_cuda_binding PRIVATE IG_CUDA_STUB="${CUDA_STUB}"
                             _nvrtcProgram=nvrtc_program)
endif()

foreach(name run_kernel check_zoo)
  add_executable(${name} tests/gpu/${name}.c)
  target_link_libraries(${name} PRIVATE ingot_test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endforeach()
add_dependencies(run_kernel ptxsim)

add_library(gate MODULE examples/plugin/gate.c)
target_include_directories(gate PRIVATE include)
target_link_libraries(gate PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(list_operators scripts/list_operators.c)
target_link_libraries(list_operators PRIVATE ingot_static)
target_include_directories(list_operators PRIVATE src)
