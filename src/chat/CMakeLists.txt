baton_module(chat
  SOURCES chat_template.cpp model.cpp reply_text.cpp
  USES generation jinja tokenizer)
