# Builds the parts of llama.cpp that baton-worker loads, from the source in LLAMA_SOURCE.
cmake_minimum_required(VERSION 3.25)
project(baton_llama LANGUAGES C CXX)

function(rewrite file pattern replacement)
  file(READ ${LLAMA_SOURCE}/${file} before)
  string(REGEX REPLACE "${pattern}" "${replacement}" after "${before}")
  if(after STREQUAL before)
    message(FATAL_ERROR "llama.cpp's ${file} has no ${pattern}")
  endif()
  file(WRITE ${LLAMA_SOURCE}/${file} "${after}")
endfunction()

set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(BUILD_SHARED_LIBS ON)
set(GGML_OPENMP OFF)  # one library less to ship
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Each kind of CPU gets a plug-in, and ggml loads the best that can run. We keep plain x86-64
  # and AVX2. Each of the other twelve would add a minute of compiling, and generating a token waits
  # on memory more than on arithmetic.
  set(GGML_NATIVE OFF)
  set(GGML_BACKEND_DL ON)
  set(GGML_CPU_ALL_VARIANTS ON)
  rewrite(ggml/src/CMakeLists.txt "ggml_add_cpu_backend_variant\\(([a-z0-9]+) +SSE42" "#variant(\\1 SSE42")
  rewrite(ggml/src/CMakeLists.txt "#variant\\((haswell)" "ggml_add_cpu_backend_variant(\\1")
  # The demo runs several workers on the same cores. A thread that spins there while it waits for
  # another keeps that one from running.
  rewrite(ggml/src/ggml-cpu/ggml-cpu.c "(ggml_thread_cpu_relax\\(void\\) {[ \n]+)_mm_pause" "\\1sched_yield")
endif()

set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN)
# Assertions would name the builder's folders.
add_compile_options(-ffile-prefix-map=${LLAMA_SOURCE}=llama.cpp -w)
add_subdirectory(${LLAMA_SOURCE} llama.cpp)

# libllama only lays out the work that ggml does, so its build time matters more than its speed.
target_compile_options(llama PRIVATE -O1)
file(GLOB models ${LLAMA_SOURCE}/src/models/*.cpp)
list(FILTER models EXCLUDE REGEX "gemma4|qwen3next")  # They repeat the local names of others.
set_source_files_properties(${models} TARGET_DIRECTORY llama PROPERTIES UNITY_GROUP models)
set_target_properties(llama PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
