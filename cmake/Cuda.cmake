# Finds what the GPU path is built from. The kernels need nvcc, and BATON_GPU is true if the headers
# of CUDA and NCCL are there too.
option(BATON_CUDA "Build the GPU path when nvcc is found" ON)
if(BATON_CUDA)
  find_program(BATON_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT BATON_CUDA OR NOT BATON_NVCC)
  message(STATUS "No nvcc: libbaton_kv will move only caches in host memory")
  return()
endif()

set(BATON_KERNEL_IMAGE ${PROJECT_BINARY_DIR}/kernels/copy_frame.fatbin)
set(BATON_KERNEL_PTX ${PROJECT_BINARY_DIR}/kernels/copy_frame.ptx)
file(REAL_PATH ${BATON_NVCC} nvcc)
cmake_path(GET nvcc PARENT_PATH toolkit_bin)
find_path(BATON_CUDA_HEADERS cuda.h HINTS ${toolkit_bin}/../include NO_CMAKE_FIND_ROOT_PATH)
find_path(BATON_NCCL_HEADERS nccl.h HINTS ${toolkit_bin}/../include NO_CMAKE_FIND_ROOT_PATH)
if(BATON_NCCL_HEADERS)
  file(STRINGS ${BATON_NCCL_HEADERS}/nccl.h can_revoke REGEX ncclCommRevoke)
endif()
if(NOT BATON_CUDA_HEADERS OR NOT can_revoke)
  message(WARNING "nvcc was found, but no nccl.h that has ncclCommRevoke, as 2.28.9 does. Set "
                  "BATON_NCCL_HEADERS to its folder, or libbaton_kv will move only host memory.")
  return()
endif()

set(BATON_GPU ON)
add_library(baton_gpu_headers INTERFACE)
if(BATON_PINNED)
  # Either may be /usr/include, whose C library must not hide the toolchain's.
  target_compile_options(baton_gpu_headers INTERFACE
    -idirafter${BATON_CUDA_HEADERS} -idirafter${BATON_NCCL_HEADERS})
else()
  target_include_directories(baton_gpu_headers SYSTEM INTERFACE
    ${BATON_CUDA_HEADERS} ${BATON_NCCL_HEADERS})
endif()
