baton_module(request
  SOURCES access.cpp admission.cpp batch_parts.cpp body_reader.cpp choices.cpp count_tokens.cpp
          generate.cpp image_prompt.cpp job_terms.cpp keys.cpp pool.cpp prepare.cpp
          prepare_batch.cpp routes.cpp stored_turn.cpp traffic.cpp
  USES reply telemetry
  LINKS OpenSSL::Crypto)
