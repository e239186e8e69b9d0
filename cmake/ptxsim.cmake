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

# Its own tests link to it by the driver's name, so LD_LIBRARY_PATH can point them at a real one.
add_library(ptxsim_harness STATIC tests/ptxsim/tests/harness.c tests/ptxsim/tests/forms.c)
target_compile_definitions(ptxsim_harness PUBLIC _POSIX_C_SOURCE=200809L)
target_link_libraries(ptxsim_harness PUBLIC ptxsim ingot_test_support)
foreach(part driver faults integers kernels reals)
  set(name test_ptxsim_${part})
  add_executable(${name} tests/ptxsim/tests/test_${part}.c)
  target_link_libraries(${name} PRIVATE ptxsim_harness)
  target_link_options(${name} PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
target_compile_options(test_ptxsim_reals PRIVATE -frounding-math)
