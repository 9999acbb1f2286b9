baton_module(chat
  SOURCES control_tokens.cpp conversation.cpp deepseek_format.cpp deepseek_v4_format.cpp
          deepseek_writer.cpp harmony_format.cpp harmony_tools.cpp history.cpp history_cache.cpp
          jinja_format.cpp json_text.cpp kimi_tools.cpp mend_calls.cpp message_values.cpp model.cpp
          probes.cpp reply_text.cpp stop_cutter.cpp stop_matcher.cpp template_files.cpp
          thinking_scale.cpp tools_as_text.cpp
          reply/bare_body.cpp reply/call_reader.cpp reply/call_syntax.cpp
          reply/detect_syntax.cpp reply/grammar.cpp reply/harmony_parser.cpp reply/json_bodies.cpp
          reply/learn_calls.cpp reply/markup.cpp reply/markup_parser.cpp reply/parameter_types.cpp
          reply/part_writer.cpp reply/pieces.cpp reply/python_literal.cpp reply/reply_format.cpp
          reply/reply_reader.cpp reply/scanner.cpp reply/tagged_body.cpp reply/typed_value.cpp
  USES generation jinja tokenizer)
target_include_directories(baton_chat PRIVATE .)
target_link_libraries(baton_chat PUBLIC Boost::headers)
target_link_libraries(baton_chat PRIVATE PkgConfig::utf8proc)
