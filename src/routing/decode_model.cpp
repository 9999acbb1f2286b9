#include "decode_model.h"

#include <algorithm>

namespace baton::routing {

void DecodeModel::learn(double running_tokens, double seconds, std::size_t gaps) {
  // Some 2,000 replies shape the line, so that it spans more than one level of load.
  constexpr double kKept = 0.9995;
  const auto weight = static_cast<double>(gaps);
  ++samples_;
  gaps_ = kKept * gaps_ + weight;
  load_ = kKept * load_ + weight * running_tokens;
  load_squared_ = kKept * load_squared_ + weight * running_tokens * running_tokens;
  seconds_ = kKept * seconds_ + seconds;
  load_seconds_ = kKept * load_seconds_ + seconds * running_tokens;
}

std::optional<DecodeSpeed> DecodeModel::speed() const {
  constexpr std::size_t kLeastSamples = 5;
  // While the load has varied by less than this share, half of the gap is put down to it.
  constexpr double kLeastVariation = 0.05;
  if (samples_ < kLeastSamples || load_ <= 0) return std::nullopt;

  const double load = load_ / gaps_;
  const double gap = seconds_ / gaps_;
  const double variance = std::max(0.0, load_squared_ / gaps_ - load * load);
  const double covariance = load_seconds_ / gaps_ - load * gap;
  const double doubt = kLeastVariation * kLeastVariation * load * load;
  const double slope =
      std::clamp((covariance + doubt * gap / load / 2) / (variance + doubt), 0.0, gap / load);
  return DecodeSpeed{std::max(0.0, gap - slope * load), slope};
}

}  // namespace baton::routing
