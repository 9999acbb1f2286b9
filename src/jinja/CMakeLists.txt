baton_module(jinja
  SOURCES access.cpp arguments.cpp arithmetic.cpp builtins.cpp collection_filters.cpp
          collection_methods.cpp comparison.cpp conditions.cpp containers.cpp content_loops.cpp
          early_exit.cpp evaluate.cpp execute.cpp format.cpp format_field.cpp globals.cpp lexer.cpp
          literals.cpp loop.cpp loop_inputs.cpp macro.cpp number_filters.cpp parse_operands.cpp
          parse_operators.cpp parse_statements.cpp parser.cpp printing.cpp resumer.cpp scopes.cpp
          selection_filters.cpp string_filters.cpp string_methods.cpp string_operations.cpp
          template.cpp text.cpp tojson.cpp unicode.cpp value.cpp value_digest.cpp value_tests.cpp
  USES base
  LINKS Boost::headers PkgConfig::utf8proc)
