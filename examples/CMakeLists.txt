# The example as a project of its own, against an installed ingot.
cmake_minimum_required(VERSION 3.18)
project(classify C)

find_package(ingot REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE ingot::ingot)
