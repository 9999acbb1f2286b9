baton_module(replay
  SOURCES line_reader.cpp prefill_rank.cpp simulation.cpp trace.cpp
  USES routing timing
  LINKS ZLIB::ZLIB)
