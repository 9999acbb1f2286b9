baton_module(reply SOURCES sender.cpp sinks.cpp size.cpp USES api dispatch)
