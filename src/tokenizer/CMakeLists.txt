baton_module(tokenizer
  SOURCES added_tokens.cpp bpe.cpp byte_alphabet.cpp component.cpp decoder.cpp encoder.cpp
          junctions.cpp merge_table.cpp merging.cpp normal_form.cpp normalizer.cpp pattern.cpp
          piece_encoder.cpp pipeline.cpp pre_tokenizer.cpp prefix_cache.cpp regex_syntax.cpp
          rewriter.cpp scan_rules.cpp scanner.cpp short_tokens.cpp stream_decoder.cpp
          tiktoken_file.cpp tokenizer.cpp tokenizer_json.cpp unicode.cpp vocabulary.cpp
          window_scan.cpp
  USES base
  LINKS OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)
target_compile_definitions(baton_tokenizer PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
