baton_module(timing SOURCES timing_model.cpp USES base)
