# Each tests/fuzzers/*.c is one libFuzzer target, with tests/fuzzers/support at hand.

file(GLOB support CONFIGURE_DEPENDS tests/fuzzers/support/*.c)
add_library(ingot_fuzzer_support OBJECT ${support})
target_include_directories(ingot_fuzzer_support PUBLIC tests/fuzzers cli)
target_link_libraries(ingot_fuzzer_support PUBLIC ingot_tools)
# How an input was made is no reason to keep it.
target_compile_options(ingot_fuzzer_support PRIVATE
                       -O2 -fno-sanitize=undefined -fno-sanitize-coverage=inline-8bit-counters,pc-table)
target_link_options(ingot_fuzzer_support PUBLIC -fsanitize=fuzzer
                    LINKER:--wrap=ig_os_alloc,--wrap=ig_grow_pages,--wrap=ig_run_trip
                    LINKER:--wrap=ig_card_compile,--wrap=ig_assign_offsets,--wrap=ig_lay_out_memory)

add_custom_target(fuzzers)
add_dependencies(fuzzers ingot_cli)
file(GLOB targets CONFIGURE_DEPENDS tests/fuzzers/*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE ingot_fuzzer_support)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

# The table of flags points at every command.
target_sources(fuzz_flags PRIVATE
               "$<FILTER:$<TARGET_OBJECTS:ingot_cli>,EXCLUDE,/main\\.c\\.o$>")
target_link_libraries(fuzz_flags PRIVATE jansson)
add_dependencies(fuzz_flags ingot_cli)

# Optimising the rest would take longer than a short run does.
file(GLOB busiest src/base/*.c src/graph/*.c src/onnx/wire_*.c src/onnx/schema.c src/passes/match.c
     src/ops/registry.c src/cpu/kernels/evaluate.c)
set_source_files_properties(${busiest} PROPERTIES COMPILE_OPTIONS
                            "-O1;-mllvm;-pragma-unroll-threshold=0")
