baton_module(fleet
  SOURCES crew.cpp detect.cpp event_feed.cpp fleet.cpp health.cpp load_feed.cpp membership.cpp
          polled_feed.cpp published_feed.cpp roster.cpp routing_strand.cpp vitals.cpp
          worker_monitor.cpp
  USES engines net)
