baton_module(generation SOURCES model_config.cpp sampling.cpp USES base)
