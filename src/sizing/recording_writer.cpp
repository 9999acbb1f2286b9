#include "recording_writer.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "baton/base/ids.h"
#include "baton/replay/recording.h"

namespace baton::sizing {
namespace {

// Deleting the oldest file then loses little.
constexpr std::uint64_t kLeastFiles = 8;
// Bounds the memory for a file's blocks, which is about as much again.
constexpr std::uint64_t kMostFileBytes = 32 << 20;

[[noreturn]] void throw_errno() {
  throw_invalid("{}", std::strerror(errno));
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  if (std::filesystem::create_directories(folder, error))
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
  if (error) throw_invalid("{}", error.message());
}

bool is_deleted(std::FILE* file) {
  struct stat status{};
  return fstat(fileno(file), &status) == 0 && status.st_nlink == 0;
}

}  // namespace

RecordingWriter::RecordingWriter(RecordSettings settings)
    : settings_(std::move(settings)),
      max_file_bytes_(std::min(settings_.max_bytes / kLeastFiles, kMostFileBytes)),
      run_(random_id().substr(0, 8)) {
  if (settings_.max_bytes < RecordSettings::kLeastBytes)
    throw_invalid("max_bytes must be at least {} KiB", RecordSettings::kLeastBytes >> 10);
  make_folder(settings_.folder);
  if (access(settings_.folder.c_str(), R_OK | W_OK | X_OK) != 0) throw_errno();
}

bool RecordingWriter::fits(std::string_view model, const replay::Served& request) const {
  constexpr std::size_t kOtherBytes = 512;
  constexpr std::size_t kMostEscapeBytes = 6;
  const std::size_t blocks = request.prompt->hashes(request.prompt->smallest_block_size()).size();
  return 16 * blocks + kMostEscapeBytes * model.size() + kOtherBytes <= settings_.max_bytes / 2;
}

Result<> RecordingWriter::write(std::string_view model, const replay::Served& request,
                                double unix_seconds) {
  const Result<> outcome = catching([&] {
    if (file_ && is_deleted(file_.get())) end_file();
    std::string line = line_for(model, request, unix_seconds);
    if (file_ && bytes_ + line.size() > max_file_bytes_) {
      end_file();
      line = line_for(model, request, unix_seconds);
    }
    if (!file_) {
      line.insert(0, replay::recording_header());
      begin_file(std::max<std::uint64_t>(max_file_bytes_, line.size()), unix_seconds);
    }
    append(line);
  });
  if (!outcome) {
    end_file();
    return outcome;
  }
  ++requests_;
  // From the start, so that a failed allocation leaves no block without those before it.
  const auto hashes = request.prompt->hashes(request.prompt->smallest_block_size());
  const auto is_listed = [this](routing::BlockHash hash) { return blocks_.contains(hash); };
  blocks_.insert(std::ranges::partition_point(hashes, is_listed), hashes.end());
  return {};
}

// It lists only the blocks that the file lacks, or a conversation would cost its square.
std::string RecordingWriter::line_for(std::string_view model, const replay::Served& request,
                                      double unix_seconds) {
  const std::size_t block_size = request.prompt->smallest_block_size();
  const auto hashes = request.prompt->hashes(block_size);
  const auto is_listed = [this](routing::BlockHash hash) { return blocks_.contains(hash); };
  const auto listed =
      static_cast<std::size_t>(std::ranges::partition_point(hashes, is_listed) - hashes.begin());
  const std::size_t parents = listed > 0 ? 1 : 0;
  const std::vector<std::uint64_t> keyed = keyed_hash_(hashes.subspan(listed - parents));

  std::string line;
  replay::append_recording_line(line,
                                {.unix_seconds = unix_seconds,
                                 .model = model,
                                 .prompt_tokens = request.prompt->tokens(),
                                 .output_tokens = request.output_tokens,
                                 .failed = request.failed,
                                 .cached_tokens = request.cached_tokens,
                                 .first_token = request.first_token,
                                 .token_gap = request.token_gap,
                                 .block_size = block_size,
                                 .parent = listed > 0 ? std::optional(keyed[0]) : std::nullopt,
                                 .new_blocks = std::span(keyed).subspan(parents)});
  return line;
}

void RecordingWriter::begin_file(std::uint64_t room, double unix_seconds) {
  make_folder(settings_.folder);
  make_room(room);
  // Names must sort in the order of writing, and requests do not end in the order they came.
  last_file_time_ = std::max(last_file_time_, unix_seconds);
  path_ = settings_.folder / replay::recording_file_name(last_file_time_, run_, files_++);
  const int descriptor =
      ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) throw_errno();
  file_.reset(fdopen(descriptor, "w"));
  if (file_) return;
  close(descriptor);
  throw_invalid("out of memory");
}

void RecordingWriter::make_room(std::uint64_t bytes) const {
  const std::vector<std::filesystem::path> files = replay::recording_files(settings_.folder);
  for (std::size_t i = files.size(); i-- > 0;) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(files[i], error);
    if (error) continue;
    bytes += size;
    if (bytes <= settings_.max_bytes) continue;
    std::filesystem::remove(files[i], error);
    if (error) throw_invalid("cannot delete {}: {}", files[i].filename().string(), error.message());
  }
}

void RecordingWriter::append(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size() ||
      std::fflush(file_.get()) != 0)
    throw_errno();
  bytes_ += text.size();
}

void RecordingWriter::end_file() {
  // Or each try at a full disk would leave one more file.
  const bool is_useless = file_ && requests_ == 0;
  file_.reset();
  std::error_code ignored;
  if (is_useless) std::filesystem::remove(path_, ignored);
  bytes_ = requests_ = 0;
  blocks_.clear();
}

}  // namespace baton::sizing
