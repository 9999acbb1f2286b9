include(GoogleTest)
add_custom_target(tests)
add_subdirectory(bench)

foreach(module IN LISTS BATON_MODULES)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${module}/CMakeLists.txt)
    add_subdirectory(${module})
  endif()
endforeach()
