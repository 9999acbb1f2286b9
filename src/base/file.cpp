#include "baton/base/file.h"

#include <cerrno>
#include <cstring>
#include <sstream>

#include <sys/file.h>

#include "baton/base/ids.h"
#include "baton/base/watched_files.h"

namespace baton {
namespace {

// Null if another has the lock. It lasts until the file is closed, or the process is killed.
AtomicFile::Lock lock_file(const std::filesystem::path& path) {
  AtomicFile::Lock file(std::fopen(path.c_str(), "ae"), std::fclose);
  if (file && flock(fileno(file.get()), LOCK_EX | LOCK_NB) != 0) file.reset();
  return file;
}

// A draft is named NAME.part.ID, and stays behind if its writer is killed. Its lock shows that,
// also to a container that shares the folder and cannot see the writer's process.
void remove_abandoned_drafts(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().stem().extension() == ".part" && lock_file(entry))
      std::filesystem::remove(entry, ignored);
  }
}

}  // namespace

Result<std::string> read_file(const std::filesystem::path& path) {
  WatchedFiles::note(path);
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, and fails only when it is read.
  if (file.fail()) {
    const int cause = errno;
    const bool dangles = cause == ENOENT && is_present(path);
    return fail(ErrorKind::invalid, "cannot read {}: {}", path.string(),
                dangles ? "it is a link to a file that is not there" : std::strerror(cause));
  }
  std::ostringstream content;
  content << file.rdbuf();
  // A clone that was made without Git LFS has these, and one would pass for a chat template.
  if (content.view().starts_with("version https://git-lfs.")) {
    return fail(ErrorKind::invalid,
                "{} is only a Git LFS pointer; run `git lfs pull` in its folder", path.string());
  }
  return std::move(content).str();
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type() !=
         std::filesystem::file_type::not_found;
}

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)), draft_(fmt::format("{}.part.{}", path_.string(), random_id())) {
  std::filesystem::create_directories(path_.parent_path(), error_);
  remove_abandoned_drafts(path_.parent_path());
  lock_ = lock_file(draft_);
  stream_.open(draft_, std::ios::binary);
  note_failure();
}

AtomicFile::~AtomicFile() {
  std::filesystem::remove(draft_, error_);
}

bool AtomicFile::write(std::string_view bytes) {
  stream_ << bytes;
  note_failure();
  return !failed();
}

Result<> AtomicFile::commit() {
  stream_.close();
  note_failure();
  if (!error_) std::filesystem::rename(draft_, path_, error_);
  if (error_) {
    return fail(ErrorKind::internal, "cannot write {}: {}", path_.string(), error_.message());
  }
  return {};
}

void AtomicFile::note_failure() {
  if (stream_.fail() && !error_) error_.assign(errno != 0 ? errno : EIO, std::generic_category());
}

}  // namespace baton
