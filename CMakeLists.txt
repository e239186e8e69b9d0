cmake_minimum_required(VERSION 3.18)
project(ingot VERSION 0.1.0 DESCRIPTION "An inference compiler and runtime for ONNX models"
        LANGUAGES C)

option(INGOT_TESTS "Build the C tests" OFF)
option(INGOT_WERROR "Treat warnings as errors" OFF)
option(INGOT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fno-math-errno -ffp-contract=off)
if(INGOT_WERROR)
  add_compile_options(-Werror)
endif()
if(INGOT_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)
include(cmake/command.cmake)
include(cmake/python.cmake)
include(cmake/install.cmake)
if(INGOT_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
endif()
