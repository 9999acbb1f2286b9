# Language level, warnings, and the tools that keep a two-core build short.

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "GCC ${CMAKE_CXX_COMPILER_VERSION} miscompiles coroutines. "
                      "Install clang-19 (./dev build does), or use GCC 13 or later.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_SANITIZE "-O1 -g1 -fno-omit-frame-pointer")

# Most builds with the pinned toolchain are first builds, which are much shorter this way.
if(BATON_PINNED)
  set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each module as one file")
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

if(BATON_SANITIZE)
  add_compile_options(-fsanitize=${BATON_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${BATON_SANITIZE})
endif()

# `./dev` runs a daemon that counts on a sample of traffic, and optimizes the packages by the counts.
# The transfer library has no part in that traffic, and is compiled as ever.
option(BATON_COUNT "Count how often each branch is taken" OFF)
set(BATON_PROFILE "" CACHE FILEPATH "The merged counts to optimize by")
if(BATON_COUNT)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fprofile-generate>)
  add_link_options(-fprofile-generate)
elseif(BATON_PROFILE)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fprofile-use=${BATON_PROFILE}> -Wno-backend-plugin)
endif()

find_program(BATON_CCACHE ccache)
if(BATON_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${BATON_CCACHE})
endif()

find_program(BATON_MOLD mold)
if(BATON_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
