# The kernels become one image that libbaton_kv embeds and hands to the driver, so nothing links
# against CUDA. It has code for Ampere, Hopper and Blackwell, and PTX for later GPUs, which only a
# driver as new as nvcc can compile.
add_library(baton_kernels INTERFACE)
target_include_directories(baton_kernels INTERFACE .)
if(NOT BATON_KERNEL_IMAGE)
  return()
endif()

set(source ${CMAKE_CURRENT_SOURCE_DIR}/copy_frame.cu)
set(flags -std=c++20 -O3 -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
          -Werror=all-warnings)
set(targets -gencode=arch=compute_90,code=compute_90)
execute_process(COMMAND ${BATON_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
foreach(chip 80 90 100 120)
  if(known MATCHES "sm_${chip}\n")
    list(APPEND targets -gencode=arch=compute_${chip},code=sm_${chip})
  endif()
endforeach()
add_custom_command(
  OUTPUT ${BATON_KERNEL_IMAGE}
  COMMAND ${BATON_NVCC} ${flags} ${targets} -fatbin ${source} -o ${BATON_KERNEL_IMAGE}
  DEPENDS copy_frame.cu copy_frame.h frame_job.h
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)
# For the test that reads it.
add_custom_command(
  OUTPUT ${BATON_KERNEL_PTX}
  COMMAND ${BATON_NVCC} ${flags} -ptx -arch=compute_90 ${source} -o ${BATON_KERNEL_PTX}
  DEPENDS copy_frame.cu copy_frame.h frame_job.h
  VERBATIM)
add_custom_target(kernel_image ALL DEPENDS ${BATON_KERNEL_IMAGE} ${BATON_KERNEL_PTX})
add_dependencies(baton_kernels kernel_image)
