#pragma once

#include "baton/models/catalog.h"

namespace baton::check {

// Sends short requests to chosen workers, on the daemon's own path. It is used on one event loop.
class SampleSender {
 public:
  struct Path {
    const fleet::Worker& first;
    const fleet::Worker* decode = nullptr;
    std::size_t rank = 0;  // of the first, where that can be pinned
  };

  struct Outcome {
    std::optional<std::size_t> cached_tokens;
    bool handed_nothing_over = false;
  };

  SampleSender(models::Catalog& models, models::ServedModel& model,
               const config::Timeouts& timeouts)
      : models_(models), model_(model), timeouts_(timeouts) {}

  // One that no cache holds, and that fills a few of the path's blocks.
  std::string make_text(Path path) const;
  // An error has a `param` if the workers cannot take such a request.
  net::Task<Result<Outcome>> send(Path path, std::string text, std::string salt = "");
  // For a model that embeds or ranks.
  net::Task<Result<>> send_batch(const fleet::Worker& worker);
  // Where a prompt's ids first differ from the worker's own, or SIZE_MAX if they are equal.
  // Nothing if it does not show its ids.
  net::Task<std::optional<std::size_t>> compare_ids(const fleet::Worker& worker);
  // What is wrong with it as the decode leg, that a hand-off does not show.
  net::Task<std::optional<std::string>> try_decode(const fleet::Worker& worker);

 private:
  // Gives the cache hit, if a worker tells it.
  net::Task<Result<std::optional<std::size_t>>> run(Path path, dispatch::Work work);
  // The body of an answer with status 200.
  net::Task<std::optional<std::string>> post(const fleet::Worker& worker, std::string_view path,
                                             std::string body);

  models::Catalog& models_;
  models::ServedModel& model_;
  const config::Timeouts& timeouts_;
};

}  // namespace baton::check
