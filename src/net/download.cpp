#include "baton/net/download.h"

#include <array>
#include <memory>

#include <curl/curl.h>

#include "baton/base/file.h"

#include "authorities.h"

namespace baton::net {
namespace {

struct Transfer {
  AtomicFile& file;
  const DownloadProgress& progress;
};

std::size_t save(char* bytes, std::size_t, std::size_t size, void* transfer) {
  return static_cast<Transfer*>(transfer)->file.write({bytes, size}) ? size : 0;
}

int report(void* transfer, curl_off_t total, curl_off_t received, curl_off_t, curl_off_t) {
  static_cast<Transfer*>(transfer)->progress(received, total);
  return 0;
}

}  // namespace

Result<> download(const std::string& url, const std::string& bearer_token,
                  const std::filesystem::path& path, const DownloadProgress& progress) {
  AtomicFile file(path);
  Transfer transfer{file, progress};
  std::array<char, CURL_ERROR_SIZE> cause{};

  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "baton");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 300L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, save);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, report);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  const char* authorities = host_authorities();
  if (authorities != nullptr) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
  if (!bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, bearer_token.c_str());
  }

  const CURLcode outcome = curl_easy_perform(curl);
  // After a failed write, committing fails too and names the cause.
  if (outcome == CURLE_OK || file.failed()) return file.commit();
  if (outcome == CURLE_SSL_CACERT_BADFILE && authorities == nullptr) {
    return fail(ErrorKind::upstream,
                "cannot download {}: this host has no certificate authorities; install "
                "ca-certificates, or set SSL_CERT_FILE",
                url);
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  ErrorKind kind = status == 404 ? ErrorKind::not_found : ErrorKind::upstream;
  if (status == 401 || status == 403) kind = ErrorKind::unauthorized;
  return fail(kind, "cannot download {}: {}", url, cause.data());
}

}  // namespace baton::net
