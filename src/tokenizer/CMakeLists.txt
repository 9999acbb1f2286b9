baton_module(tokenizer
  SOURCES added_tokens.cpp bpe.cpp byte_alphabet.cpp character_map.cpp component.cpp decoder.cpp
          encoder.cpp junctions.cpp merge_table.cpp merging.cpp normal_form.cpp normalizer.cpp
          parallel_encoding.cpp pattern.cpp piece_encoder.cpp pipeline.cpp pre_tokenizer.cpp
          prefix_cache.cpp protobuf.cpp regex_syntax.cpp rewriter.cpp scan_rules.cpp scanner.cpp
          sentencepiece_file.cpp short_tokens.cpp stream_decoder.cpp tekken_file.cpp
          tiktoken_file.cpp tokenizer.cpp tokenizer_config.cpp tokenizer_json.cpp unicode.cpp
          unigram.cpp vocab_and_merges.cpp vocabulary.cpp vocabulary_files.cpp window_scan.cpp
          word_piece.cpp
  USES base
  LINKS Boost::headers PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)
target_compile_definitions(baton_tokenizer PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
