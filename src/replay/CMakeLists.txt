baton_module(replay
  SOURCES axis.cpp chart.cpp line_reader.cpp rank.cpp simulation.cpp sweep.cpp table.cpp
          trace.cpp
  USES routing timing
  LINKS ZLIB::ZLIB)
