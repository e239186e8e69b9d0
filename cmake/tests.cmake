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
endforeach()

# This one stands between the library and the allocator, to make allocations fail.
target_link_options(test_allocation PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=free
                    LINKER:--wrap=mmap,--wrap=munmap)

add_executable(list_operators scripts/list_operators.c)
target_link_libraries(list_operators PRIVATE ingot_static)
target_include_directories(list_operators PRIVATE src)
