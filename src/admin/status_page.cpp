#include "status_page.h"

#include "baton/base/ids.h"

#include "status_page_files.h"

namespace baton::admin {

net::Task<> serve_status_page(net::HttpExchange& http) {
  // Only our own script may run, whatever a worker or a client has got onto the page. With no
  // trusted types, the browser also refuses to parse any string as markup.
  const std::string nonce = random_id();
  http.add_header("Content-Security-Policy",
                  fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; "
                              "connect-src 'self'; img-src data:; frame-ancestors 'none'; "
                              "base-uri 'none'; form-action 'none'; "
                              "require-trusted-types-for 'script'; trusted-types 'none'",
                              nonce));
  co_await http.respond(
      200, "text/html; charset=utf-8",
      fmt::format(fmt::runtime(kPageHtml), fmt::arg("nonce", nonce), fmt::arg("style", kPageStyle),
                  fmt::arg("script", kPageScript)));
}

}  // namespace baton::admin
