baton_module(config
  SOURCES access.cpp config.cpp kubernetes.cpp redis.cpp workers.cpp
  USES api dispatch hub limits otlp sizing store)
