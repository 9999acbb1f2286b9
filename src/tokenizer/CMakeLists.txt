baton_module(tokenizer
  SOURCES added_tokens.cpp bpe.cpp byte_alphabet.cpp component.cpp decoder.cpp encoder.cpp
          merge_table.cpp normal_form.cpp normalizer.cpp pattern.cpp pipeline.cpp pre_tokenizer.cpp
          regex_syntax.cpp rewriter.cpp stream_decoder.cpp tokenizer.cpp tokenizer_json.cpp
          unicode.cpp merging.cpp short_tokens.cpp junctions.cpp piece_encoder.cpp scan_rules.cpp scanner.cpp window_scan.cpp vocabulary.cpp
  USES base
  LINKS PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)
target_compile_definitions(baton_tokenizer PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
