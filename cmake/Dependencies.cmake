# Every library comes from Debian or from conda-forge, and so has a line in both toolchain/install.sh
# and toolchain/conda.txt.

find_package(Threads REQUIRED)
if(BATON_PINNED)
  # conda-forge ships Boost's CMake files only with its compiled libraries, which we do not use.
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${BATON_PINNED}/include)
else()
  find_package(Boost 1.81 CONFIG REQUIRED)
endif()
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(simdjson REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp)  # its name before 0.8
  add_library(yaml-cpp ALIAS yaml-cpp::yaml-cpp)
endif()
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(GTest)

find_package(PkgConfig REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
