# ptxsim/libcuda.so.1: a stand-in for the CUDA driver, for tests only. See docs/simulator.md.

file(GLOB ptxsim_sources CONFIGURE_DEPENDS
     tests/ptxsim/*.c tests/ptxsim/driver/*.c tests/ptxsim/ptx/*.c)
add_library(ptxsim SHARED ${ptxsim_sources})
set_target_properties(ptxsim PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ptxsim)
target_include_directories(ptxsim PUBLIC tests/ptxsim)
target_compile_definitions(ptxsim PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(ptxsim PRIVATE Threads::Threads m)
# Its speed sets the time of every GPU test, so it stays optimised in sanitizer builds too.
target_compile_options(ptxsim PRIVATE -O3 -fno-trapping-math -fno-strict-aliasing -fno-sanitize=all)
if("avx2" IN_LIST INGOT_ISAS)
  target_compile_options(ptxsim PRIVATE ${avx2_flags})
endif()
