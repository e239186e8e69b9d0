# The tests of a cross build: tests/ports, and the C tests that need no GPU and suit the emulator.

file(GLOB support CONFIGURE_DEPENDS tests/c/support/*.c)
list(FILTER support EXCLUDE REGEX "/gpu[^/]*$")
add_library(ingot_test_support STATIC ${support})
target_include_directories(ingot_test_support PUBLIC src tests/c)
target_link_libraries(ingot_test_support PUBLIC ingot_tools cmocka)

file(GLOB tests CONFIGURE_DEPENDS tests/c/test_*.c)
list(FILTER tests EXCLUDE REGEX "/test_(cuda_[^/]*|allocation\\.c|threads\\.c)$")
if(WIN32)
  set(system windows)
  # These make files in /tmp.
  list(FILTER tests EXCLUDE REGEX "/test_(control_groups|engine_file|refit|releases|tuning)\\.c$")
  # A program finds its DLLs beside itself.
  set_target_properties(cmocka PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
else()
  set(system aarch64)
  # Emulation is slow, and the portable kernels are tested natively.
  target_compile_definitions(ingot_test_support PRIVATE IG_TEST_FIRST_BACKEND)
endif()

add_custom_target(port_tests)
function(ingot_port_test name)
  add_executable(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_dependencies(port_tests ${name})
endfunction()

foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  ingot_port_test(${name} ${source})
  target_link_libraries(${name} PRIVATE ingot_test_support)
endforeach()

if(WIN32)
  ingot_port_test(test_dll tests/ports/test_dll.c tests/c/support/check.c)
  target_include_directories(test_dll PRIVATE tests/c)
  target_link_libraries(test_dll PRIVATE ingot cmocka)
endif()

add_test(NAME test_command WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${Python_EXECUTABLE} -m pytest -q tests/ports/test_any_system.py
                 tests/ports/test_${system}.py)
set_tests_properties(test_command PROPERTIES ENVIRONMENT
                     "INGOT_BUILD=${PROJECT_BINARY_DIR};INGOT_EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}")
# The longest start first.
set_tests_properties(test_command test_cpu_products PROPERTIES COST 100)
