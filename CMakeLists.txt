cmake_minimum_required(VERSION 3.25)

# Debian 12's GCC miscompiles co_await, so prefer Clang 19 unless a compiler was named.
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(BATON_CLANG clang++-19)
  if(BATON_CLANG)
    set(CMAKE_CXX_COMPILER ${BATON_CLANG})
  endif()
endif()

project(baton VERSION 0.1.0 LANGUAGES CXX)

option(BATON_TESTS "Define the test targets, when GoogleTest is installed" ON)
option(BATON_PACKAGE "Build for other hosts: the programs work only once installed" OFF)
# Under the prefix: llama.cpp, and the libraries of the pinned toolchain.
set(BATON_PRIVATE_LIBDIR lib/baton)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Modules.cmake)

set(BATON_MODULES
    base
    generation
    tokenizer
    jinja
    chat
    api
    routing
    engines
    net
    hub
    limits
    store
    otlp
    fleet
    dispatch
    timing
    replay
    sizing
    config
    models
    telemetry
    reply
    request
    admin
    check
    server
    transfer
    worker
    cli
)

add_subdirectory(kernels)
foreach(module IN LISTS BATON_MODULES)
  add_subdirectory(src/${module})
endforeach()
add_subdirectory(packaging)

if(BATON_TESTS AND GTest_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
