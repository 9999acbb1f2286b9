baton_module(replay
  SOURCES axis.cpp chart.cpp line_reader.cpp members.cpp rank.cpp real_traffic.cpp recording.cpp
          recording_reader.cpp simulation.cpp sweep.cpp table.cpp trace.cpp warming.cpp
  USES routing timing
  LINKS Boost::headers ZLIB::ZLIB)
