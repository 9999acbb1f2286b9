baton_module(config SOURCES access.cpp config.cpp workers.cpp USES api dispatch hub)
