baton_module(config SOURCES access.cpp config.cpp kubernetes.cpp workers.cpp USES api dispatch hub)
