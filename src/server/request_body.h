#pragma once

#include "context.h"

namespace baton::server {

struct NamedModel {
  ServedModel& model;
  std::string adapter;
};

// These three throw a Failure. The fields last until this thread parses another body.
JsonFields parse_body(std::string_view body);
// `name` is a model's, an adapter's, or "model:adapter". The request's Budget is fitted to it.
NamedModel find_model(Context& context, std::string_view name);
// By the body's `model`. As in vLLM, a server with one model needs no name.
ServedModel& find_model_or_the_only(Context& context, const JsonFields& body);

}  // namespace baton::server
