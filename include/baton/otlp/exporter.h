#pragma once

#include "baton/otlp/settings.h"

namespace baton::otlp {

// Spans that have ended, in whatever form is cheapest to hand over.
class SpanSource {
 public:
  virtual ~SpanSource() = default;
  virtual std::size_t span_count() const = 0;
  virtual void write_spans(Encoder& encoder) const = 0;
};

// Encodes spans and sends them to a collector, on a thread of its own. Nobody waits for it: what
// does not fit into its queue is dropped. Safe to use from many threads.
class Exporter {
 public:
  struct Counts {
    std::uint64_t exported = 0;
    std::uint64_t dropped = 0;
  };

  Exporter();
  // Tries for a moment to send what is left.
  ~Exporter();

  // With no settings, it traces nothing more. One thread calls this.
  void configure(const std::optional<Settings>& settings);
  // Nothing if tracing is off.
  std::optional<Sampler> sampler() const;
  void add(std::unique_ptr<const SpanSource> spans);
  Counts counts() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::otlp
