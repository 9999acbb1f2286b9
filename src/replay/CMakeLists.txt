baton_module(replay
  SOURCES line_reader.cpp trace.cpp
  USES routing timing
  LINKS ZLIB::ZLIB)
