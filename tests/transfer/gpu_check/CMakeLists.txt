# It is copied to other machines, so it needs only the C library, and opens the driver and NCCL.
add_executable(baton-gpu-check EXCLUDE_FROM_ALL
  bandwidth.cpp busy.cpp capture.cpp faults.cpp four_pairs.cpp kernels.cpp machine.cpp main.cpp
  pipeline.cpp processes.cpp report.cpp settings.cpp transports.cpp two_hosts.cpp)
find_library(BATON_STATIC_SSL libssl.a REQUIRED)
find_library(BATON_STATIC_CRYPTO libcrypto.a REQUIRED)
target_link_libraries(baton-gpu-check PRIVATE
  transfer_support baton_transfer ${BATON_STATIC_SSL} ${BATON_STATIC_CRYPTO} baton_gpu_headers
  nlohmann_json::nlohmann_json)
if(NOT BATON_SANITIZE)
  target_link_options(baton-gpu-check PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
endif()
add_dependencies(baton-gpu-check standin)
add_dependencies(tests baton-gpu-check)

add_test(NAME GpuCheck.PassesOnTheStandIn
  COMMAND baton-gpu-check --small --nccl $<TARGET_FILE:standin>)
set_tests_properties(GpuCheck.PassesOnTheStandIn PROPERTIES
  ENVIRONMENT BATON_CUDA_LIBRARY=$<TARGET_FILE:standin>)
# Without a GPU it says so, and is skipped.
add_test(NAME GpuCheck.PassesOnAGpu COMMAND baton-gpu-check --small)
set_tests_properties(GpuCheck.PassesOnAGpu PROPERTIES SKIP_RETURN_CODE 77)
