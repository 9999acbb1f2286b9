include(GoogleTest)
add_custom_target(tests)
add_custom_target(fuzzers)
add_subdirectory(bench)
add_subdirectory(fuzz)

foreach(module IN LISTS BATON_MODULES)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${module}/CMakeLists.txt)
    add_subdirectory(${module})
  endif()
endforeach()

add_library(failing_new MODULE e2e/failing_new.cpp)
add_dependencies(tests failing_new)
