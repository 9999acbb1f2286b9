# A CMake toolchain file for the compiler and libraries that `dev` installs from toolchain/conda.lock.
# Nothing is taken from the host, so what it builds runs on any glibc from BATON_OLDEST_GLIBC on.

cmake_path(SET BATON_PINNED NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/toolchain)
set(BATON_OLDEST_GLIBC 2.28)

set(CMAKE_C_COMPILER ${BATON_PINNED}/bin/clang)
set(CMAKE_CXX_COMPILER ${BATON_PINNED}/bin/clang++)

set(CMAKE_PREFIX_PATH ${BATON_PINNED})
set(CMAKE_FIND_ROOT_PATH ${BATON_PINNED})
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${BATON_PINNED}/lib/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")

set(CMAKE_BUILD_RPATH ${BATON_PINNED}/lib)
# The older kind of search path outranks LD_LIBRARY_PATH, which on a GPU host often names another
# libstdc++ or OpenSSL.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -Wl,--as-needed,--disable-new-dtags)
endforeach()
