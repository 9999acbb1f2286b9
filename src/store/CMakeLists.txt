baton_module(store
  SOURCES redis_backend.cpp sqlite.cpp sqlite_backend.cpp store.cpp
  USES net
  LINKS PkgConfig::sqlite PkgConfig::zstd)
