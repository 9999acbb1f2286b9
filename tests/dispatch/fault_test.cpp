// One fault of each kind at every step of every leg. The simulation checks as it goes that each
// client gets one ending and the right tokens, and that nothing stays booked, pinned or running.

#include <gtest/gtest.h>

#include "simulation.h"

namespace baton::dispatch {
namespace {

class EveryStep : public testing::TestWithParam<std::string> {
 protected:
  // Returns how many steps the legs took.
  static std::size_t serve(unsigned seed, std::vector<Simulation::Fault> faults) {
    using enum Role;
    Simulation fleet(seed, {prefill, prefill, decode, decode, both}, GetParam(), {});
    fleet.faults = std::move(faults);
    // As after an earlier request, so that this worker's decode legs run ahead.
    if (GetParam() == "vllm") fleet.workers[0].known->vitals->note_contact(std::nullopt, "usual");
    for (std::uint64_t id = 0; id < 6; ++id)
      fleet.send({.fingerprint = id, .tokens = 4, .streams = id % 2 == 0});
    fleet.finish();
    // After two faults there may be no way left.
    if (fleet.faults.size() < 2) EXPECT_EQ(fleet.failed_innocents(), 0U);
    return fleet.leg_steps;
  }

  static constexpr std::array kKinds{ErrorKind::cancelled,   ErrorKind::invalid,
                                     ErrorKind::unavailable, ErrorKind::upstream,
                                     ErrorKind::timeout,     ErrorKind::unreachable};
};

TEST_P(EveryStep, OneFaultFailsNobodyWhoCouldStillBeServed) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    const std::size_t steps = serve(seed, {});
    ASSERT_GT(steps, 30U);
    for (std::size_t step = 0; step < steps; ++step) {
      for (const ErrorKind kind : kKinds) {
        serve(seed, {{step, kind}});
        ASSERT_FALSE(HasFailure())
            << fmt::format("seed {}, step {}, {}", seed, step, to_string(kind));
      }
    }
  }
}

TEST_P(EveryStep, SeveralFaultsGiveNoWrongReplyAndLeaveNothingBehind) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    std::vector<Simulation::Fault> faults(4);
    for (Simulation::Fault& fault : faults)
      fault = {random() % 50, kKinds.at(random() % kKinds.size())};
    serve(seed, faults);
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Simulation, EveryStep, testing::Values("sglang", "vllm", "trtllm"));

}  // namespace
}  // namespace baton::dispatch
