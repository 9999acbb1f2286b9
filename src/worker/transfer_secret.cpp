#include "transfer_secret.h"

#include <fstream>

#include <openssl/rand.h>

#include "baton/base/file.h"
#include "baton/base/ids.h"
#include "baton/base/text.h"
#include "baton/transfer/transfer.h"

namespace baton::worker {
namespace {

namespace fs = std::filesystem;

// Workers may start together. A link, unlike a rename, lets only the first of them win.
void create_secret(const fs::path& path) {
  std::array<std::uint64_t, 4> words{};
  if (RAND_bytes(reinterpret_cast<unsigned char*>(words.data()), sizeof words) != 1) {
    throw_invalid("OpenSSL gave no random bytes for a transfer secret");
  }
  const fs::path drafts = path.string() + "." + random_id();
  std::error_code error;
  fs::create_directories(drafts, error);
  if (!error) fs::permissions(drafts, fs::perms::owner_all, error);
  if (!error) {
    const fs::path draft = drafts / "secret";
    std::ofstream file(draft);
    file << fmt::format("{:016x}{:016x}{:016x}{:016x}\n", words[0], words[1], words[2], words[3]);
    if (!file.flush()) error.assign(errno, std::generic_category());
    if (!error) fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write, error);
    if (!error) fs::create_hard_link(draft, path, error);
  }
  std::error_code ignored;
  fs::remove_all(drafts, ignored);
  if (error && error != std::errc::file_exists) {
    throw_invalid("cannot make {}: {}; give --transfer-secret-file", path.string(),
                  error.message());
  }
}

}  // namespace

std::string load_transfer_secret(const Options& options) {
  const fs::path path =
      options.transfer_secret_file.value_or(options.cache_dir / "transfer-secret");
  std::error_code ignored;
  if (!options.transfer_secret_file && !fs::exists(path, ignored)) create_secret(path);
  const auto content = read_file(path);
  if (!content) throw_invalid("the transfer secret: {}", content.error().message);
  const std::string_view secret = trimmed(without_byte_order_mark(*content));
  // Text in another encoding would pass for a different secret, and show only at the first request.
  if (secret.size() < kv::kMinSecretBytes ||
      !std::ranges::all_of(secret, [](char c) { return c >= ' ' && c <= '~'; })) {
    throw_invalid("{} must hold just the secret, as one line of at least {} plain ASCII characters",
                  path.string(), kv::kMinSecretBytes);
  }
  return std::string(secret);
}

}  // namespace baton::worker
