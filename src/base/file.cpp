#include "baton/base/file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "baton/base/ids.h"
#include "baton/base/scope_exit.h"
#include "baton/base/watched_files.h"

namespace baton {
namespace {

AtomicFile::Stream open_to_append(const std::filesystem::path& path) {
  return {std::fopen(path.c_str(), "ae"), std::fclose};
}

// It lasts until the file is closed, or the process is killed.
bool try_to_lock(const AtomicFile::Stream& file) {
  return file && flock(fileno(file.get()), LOCK_EX | LOCK_NB) == 0;
}

// A draft is named NAME.part.ID, and stays behind if its writer is killed. Its lock shows that,
// also to a container that shares the folder and cannot see the writer's process.
void remove_abandoned_drafts(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().stem().extension() != ".part") continue;
    // It is removed while the lock is held, so a writer that waits for the lock can tell.
    if (const AtomicFile::Stream draft = open_to_append(entry); try_to_lock(draft))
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
  // Until it is locked, another writer may remove it. Where a file system has no locks, none does.
  do {
    stream_ = open_to_append(draft_);
  } while (stream_ && flock(fileno(stream_.get()), LOCK_EX) == 0 && !is_present(draft_));
  note_failure_unless(stream_ != nullptr);
}

AtomicFile::~AtomicFile() {
  std::filesystem::remove(draft_, error_);
}

bool AtomicFile::write(std::string_view bytes) {
  note_failure_unless(stream_ &&
                      std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) == bytes.size());
  return !failed();
}

Result<> AtomicFile::commit() {
  // Closing reports the last errors, but the lock must last until the draft has its name.
  const int lock = stream_ ? fcntl(fileno(stream_.get()), F_DUPFD_CLOEXEC, 0) : -1;
  const ScopeExit unlock([lock] { close(lock); });
  note_failure_unless(stream_ && std::fclose(stream_.release()) == 0);
  if (!error_) std::filesystem::rename(draft_, path_, error_);
  if (error_) {
    return fail(ErrorKind::internal, "cannot write {}: {}", path_.string(), error_.message());
  }
  return {};
}

void AtomicFile::note_failure_unless(bool has_worked) {
  if (!has_worked && !error_) error_.assign(errno != 0 ? errno : EIO, std::generic_category());
}

}  // namespace baton
