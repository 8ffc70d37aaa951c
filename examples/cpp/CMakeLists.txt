cmake_minimum_required(VERSION 3.13)
project(roots CXX)

find_package(cluster 0.1 REQUIRED)
add_executable(roots roots.cpp)
target_link_libraries(roots cluster::cluster)
