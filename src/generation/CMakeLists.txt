baton_module(generation SOURCES model_config.cpp page_digest.cpp sampling.cpp USES base LINKS OpenSSL::Crypto)
