baton_module(otlp
  SOURCES encodings.cpp exporter.cpp json_encoding.cpp protobuf_encoding.cpp settings.cpp
  USES net)
