baton_module(chat
  SOURCES deepseek_format.cpp harmony_format.cpp harmony_tools.cpp jinja_format.cpp
          json_text.cpp model.cpp reply_text.cpp tokenizer_config.cpp
  USES generation jinja tokenizer)
