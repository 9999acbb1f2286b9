# baton_module(NAME SOURCES file... [USES module...] [LINKS library...])
#
# Defines the library baton_NAME. A module can include only its own headers and those of the
# modules it USES, directly or not: each has an include root that holds one link to its folder.
function(baton_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LINKS" ${ARGN})
  add_library(baton_${name} STATIC ${ARG_SOURCES})

  # The roots are shared by all presets, so that their compile lines match in ccache.
  set(root ${BATON_INCLUDE_ROOTS}/${name}/include)
  file(MAKE_DIRECTORY ${root}/baton)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/baton/${name} ${root}/baton/${name} SYMBOLIC)
  target_include_directories(baton_${name} PUBLIC ${root})

  list(TRANSFORM ARG_USES PREPEND baton_)
  target_link_libraries(baton_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LINKS})
endfunction()

set(BATON_INCLUDE_ROOTS ${PROJECT_BINARY_DIR}/modules CACHE PATH "Per-module include roots")

# baton_test(MODULE file...)
#
# Defines MODULE_test, part of the target `tests`. It may include the module's private headers.
function(baton_test name)
  add_executable(${name}_test EXCLUDE_FROM_ALL ${ARGN})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_test PRIVATE
    ${PROJECT_SOURCE_DIR}/src/${name} ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE BATON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Optimizing test bodies costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE baton_${name} GTest::gtest_main ZLIB::ZLIB)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
  add_dependencies(tests ${name}_test)
endfunction()
