# The oracle touches every byte of gigabytes, so unlike the tests it is optimized.
add_library(transfer_support STATIC EXCLUDE_FROM_ALL
  support/cases.cpp support/child.cpp support/ends.cpp support/group.cpp support/oracle.cpp
  support/tap.cpp)
target_include_directories(transfer_support PUBLIC . ${PROJECT_SOURCE_DIR}/src/transfer)
target_link_libraries(transfer_support PUBLIC baton_transfer baton_kernels)

baton_test(transfer
  choice_test.cpp fault_test.cpp fuzz_target.cpp layout_test.cpp peer_test.cpp placement_test.cpp
  transfer_test.cpp)
target_link_libraries(transfer_test PRIVATE transfer_support ${CMAKE_DL_LIBS})
if(BATON_FABRIC_HEADERS)
  target_compile_definitions(transfer_support PUBLIC BATON_FABRIC)
  target_sources(transfer_test PRIVATE fabric_test.cpp)
endif()

add_executable(kernel_test EXCLUDE_FROM_ALL kernel_test.cpp)
set_target_properties(kernel_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(kernel_test PRIVATE transfer_support GTest::gtest_main)
if(NOT BATON_SANITIZE)
  target_compile_options(kernel_test PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(kernel_test PRIVATE -fsanitize=address,undefined)
endif()
if(BATON_KERNEL_PTX)
  target_compile_definitions(kernel_test PRIVATE BATON_KERNEL_PTX="${BATON_KERNEL_PTX}")
endif()
gtest_discover_tests(kernel_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
add_dependencies(tests kernel_test)

if(BATON_SANITIZE MATCHES fuzzer)
  add_executable(frame_fuzzer EXCLUDE_FROM_ALL fuzz_target.cpp)
  target_link_libraries(frame_fuzzer PRIVATE transfer_support)
  target_link_options(frame_fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(frame_fuzzer PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzzers)
  add_dependencies(fuzzers frame_fuzzer)
endif()

# A C program is built against the installed package, and run.
if(BATON_SANITIZE)
  set(package_flags -fsanitize=${BATON_SANITIZE})
endif()
set(package ${CMAKE_CURRENT_BINARY_DIR}/package)
add_test(NAME Package.Installs
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component baton_kv
          --prefix ${package}/prefix)
add_test(NAME Package.ServesAProgramInC
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/package
          ${package}/build --build-generator ${CMAKE_GENERATOR}
          --build-options -DCMAKE_PREFIX_PATH=${package}/prefix
                          -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                          -DCMAKE_CXX_FLAGS=${package_flags}
          --test-command handoff)
set_tests_properties(Package.Installs PROPERTIES FIXTURES_SETUP package)
set_tests_properties(Package.ServesAProgramInC PROPERTIES FIXTURES_REQUIRED package TIMEOUT 120)
add_dependencies(tests baton_kv)

if(NOT BATON_GPU)
  return()
endif()

target_sources(transfer_support PRIVATE support/driver_mapped.cpp)
target_compile_definitions(transfer_support PRIVATE BATON_GPU)
target_link_libraries(transfer_support PRIVATE baton_gpu_headers)

add_library(standin MODULE EXCLUDE_FROM_ALL
  standin/address_space.cpp standin/controls.cpp standin/cuda.cpp standin/cuda_memory.cpp
  standin/machine.cpp standin/nccl.cpp)
if(BATON_FABRIC_HEADERS)
  target_sources(standin PRIVATE standin/fabric.cpp)
  target_include_directories(standin SYSTEM PRIVATE ${BATON_FABRIC_HEADERS})
endif()
set_target_properties(standin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(standin PRIVATE baton_gpu_headers baton_kernels Threads::Threads)
target_sources(transfer_test PRIVATE fleet_test.cpp nccl_test.cpp standin/use.cpp)
set_source_files_properties(standin/use.cpp TARGET_DIRECTORY transfer_test transfer_driver PROPERTIES
  COMPILE_DEFINITIONS BATON_STANDIN="$<TARGET_FILE:standin>")
add_dependencies(transfer_test standin)

# The benchmark moves its full-size cache through the stand-in too.
target_sources(transfer_driver PRIVATE standin/use.cpp)
add_dependencies(transfer_driver standin)

add_subdirectory(gpu_check)
