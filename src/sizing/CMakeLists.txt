baton_module(sizing
  SOURCES advisor.cpp dynamo_scaler.cpp forecast.cpp keyed_hash.cpp offline.cpp recorder.cpp
          recording_writer.cpp search.cpp simulated_fleet.cpp sizer.cpp stabilizer.cpp window.cpp
          workload.cpp
  USES net replay
  LINKS Boost::headers OpenSSL::Crypto)
