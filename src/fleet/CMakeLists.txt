baton_module(fleet
  SOURCES event_feed.cpp fleet.cpp polled_feed.cpp published_feed.cpp roster.cpp
          routing_strand.cpp worker_monitor.cpp
  USES engines net)
