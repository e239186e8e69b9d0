# The execution provider for ONNX Runtime: a module beside libingot, and part of the Python
# extension, so that the wheel needs no further copy of the library.

file(GLOB sources CONFIGURE_DEPENDS integrations/onnxruntime/*.c)
add_library(ingot_ort_objects OBJECT ${sources})
target_include_directories(ingot_ort_objects PRIVATE include)

add_library(ingot_ort MODULE)
target_link_libraries(ingot_ort PRIVATE ingot_ort_objects ingot Threads::Threads)
set_target_properties(ingot_ort PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS ingot_ort LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
