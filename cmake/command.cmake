# The `ingot` command, and the tools that it is built on.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/tools/*.c)
add_library(ingot_tools STATIC ${sources})
target_include_directories(ingot_tools PUBLIC src)
target_compile_definitions(ingot_tools PUBLIC _GNU_SOURCE)
target_link_libraries(ingot_tools PUBLIC ingot_static)

file(GLOB sources CONFIGURE_DEPENDS cli/*.c)
ingot_embed(sources ${PROJECT_SOURCE_DIR}/cli/report/page.html ig_report_html)
ingot_embed(sources ${PROJECT_SOURCE_DIR}/cli/report/page.js ig_report_js)
add_executable(ingot_cli ${sources})
target_link_libraries(ingot_cli PRIVATE ingot_tools jansson)
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
if(WIN32)
  target_sources(ingot_cli PRIVATE cli/windows/ingot.rc)
  # Its import library would otherwise overwrite the DLL's.
  set_target_properties(ingot_cli PROPERTIES ARCHIVE_OUTPUT_NAME ingot_command)
endif()
