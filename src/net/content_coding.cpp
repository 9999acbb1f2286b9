#include "baton/net/content_coding.h"

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "baton/base/text.h"

namespace baton::net {
namespace {

// What one call of a library has done.
struct Unpacked {
  std::size_t read = 0;
  std::size_t written = 0;
  bool is_whole = false;  // a frame has ended, and another may follow
  const char* error = nullptr;
};

using Step = std::function<Unpacked(std::string_view in, std::span<char> out)>;

Step make_inflater() {
  const std::shared_ptr<z_stream> stream(new z_stream(), [](z_stream* each) {
    inflateEnd(each);
    delete each;
  });
  // The added 32 takes both gzip's header and zlib's.
  if (inflateInit2(stream.get(), MAX_WBITS + 32) != Z_OK) throw std::bad_alloc();
  return [stream](std::string_view in, std::span<char> out) {
    in = in.substr(0, UINT_MAX);
    stream->next_in = reinterpret_cast<const Bytef*>(in.data());
    stream->avail_in = in.size();
    stream->next_out = reinterpret_cast<Bytef*>(out.data());
    stream->avail_out = out.size();
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    Unpacked done{in.size() - stream->avail_in, out.size() - stream->avail_out,
                  status == Z_STREAM_END};
    if (done.is_whole) inflateReset(stream.get());
    if (status != Z_OK && status != Z_BUF_ERROR && !done.is_whole)
      done.error = stream->msg != nullptr ? stream->msg : zError(status);
    return done;
  };
}

Step make_zstd_reader() {
  const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  return [context](std::string_view in, std::span<char> out) {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context.get(), &output, &input);
    return Unpacked{input.pos, output.pos, status == 0,
                    ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  };
}

}  // namespace

Result<std::string> unpack(std::string_view coding, std::string_view packed,
                           const std::function<Result<>(std::size_t)>& may_grow_to) {
  std::string name(trimmed(coding));
  for (char& byte : name) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  if (name.empty() || name == "identity") return std::string(packed);
  if (name != "gzip" && name != "x-gzip" && name != "deflate" && name != "zstd") {
    return fail(ErrorKind::unsupported, "the Content-Encoding '{}' is not supported; use one of {}",
                is_utf8(coding) ? excerpt(coding) : "", kContentCodings);
  }
  const Step step = name == "zstd" ? make_zstd_reader() : make_inflater();
  std::string text;
  std::vector<char> buffer(256 << 10);
  for (Unpacked done; !done.is_whole || !packed.empty(); packed.remove_prefix(done.read)) {
    done = step(packed, buffer);
    if (done.error == nullptr && done.read + done.written == 0 && !done.is_whole)
      done.error = "it is cut short";
    if (done.error != nullptr)
      return fail(ErrorKind::invalid, "the body is not valid {}: {}", name, done.error);
    if (done.written == 0) continue;
    if (Result<> room = may_grow_to(text.size() + done.written); !room)
      return std::unexpected(room.error());
    text.append(buffer.data(), done.written);
  }
  return text;
}

}  // namespace baton::net
