# The Python package. `ingot_python` leaves it, importable, in python/ingot of the build tree.

option(INGOT_PYTHON "Build the Python package" OFF)
if(NOT INGOT_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
set(package ${PROJECT_BINARY_DIR}/python/ingot)

file(GLOB sources CONFIGURE_DEPENDS python/extension/*.c)
Python_add_library(ingot_extension MODULE ${sources})
target_link_libraries(ingot_extension PRIVATE ingot_ort_objects ingot_tools Python::NumPy)
set_target_properties(ingot_extension PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                                                 LIBRARY_OUTPUT_DIRECTORY ${package})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Keeps this copy of the library apart from any libingot.so in the same process.
  target_link_options(ingot_extension PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB modules CONFIGURE_DEPENDS python/ingot/*.py python/ingot/*.pyi python/ingot/py.typed)
add_custom_target(ingot_python ALL
                  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${modules} ${package})
add_dependencies(ingot_python ingot_extension)

if(SKBUILD)
  install(TARGETS ingot_extension LIBRARY DESTINATION ingot COMPONENT python)
  install(TARGETS ingot_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  include(cmake/notices.cmake)
endif()
