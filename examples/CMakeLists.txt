# The examples as a project of their own, against an installed ingot.
cmake_minimum_required(VERSION 3.18)
project(examples C CXX)

find_package(ingot REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE ingot::ingot)
add_executable(network network.cpp)
target_link_libraries(network PRIVATE ingot::ingot)
