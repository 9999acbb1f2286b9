#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "baton/base/json.h"
#include "baton/chat/control_tokens.h"

// In passthrough an engine may render the chat and open its attachments by itself, and it trusts
// both. So the client's fields are made safe before they are forwarded.
namespace baton::api {

struct ForwardingRules {
  const chat::ControlTokens& control_tokens;
  bool allow_media_urls = false;
  // Engines cache an attachment under the `uuid` that its client gave it, whoever that was.
  std::function<std::string(std::string_view uuid)> scope_uuid;
};

// The value of the request's field `key`, as JSON. Each control token in untrusted text is broken
// by a zero-width space. Throws a Failure for an attachment that a worker must not open.
std::string write_forwarded_field(std::string_view key, Json value, const ForwardingRules& rules);

}  // namespace baton::api
