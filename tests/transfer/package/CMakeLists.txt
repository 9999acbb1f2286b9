# What a user of the installed library writes.
cmake_minimum_required(VERSION 3.25)
project(handoff LANGUAGES CXX)

find_package(baton_kv 1.0 REQUIRED)
add_executable(handoff handoff.c)
target_link_libraries(handoff PRIVATE baton::kv)

# The project's own compiler reads it as C, so that a sanitized library finds its runtime.
set_source_files_properties(handoff.c PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-xc;-std=c99;-pedantic;-Wall;-Wextra;-Werror")
