cmake_minimum_required(VERSION 3.13)
project(pendulum Fortran)

find_package(cluster 0.1 REQUIRED)
add_executable(pendulum pendulum.f90 ${cluster_FORTRAN_SOURCE})
target_link_libraries(pendulum cluster::cluster)
