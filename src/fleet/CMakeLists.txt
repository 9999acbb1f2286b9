baton_module(fleet
  SOURCES event_feed.cpp fleet.cpp routing_strand.cpp worker_monitor.cpp
  USES engines net)
