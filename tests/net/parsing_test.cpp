#include <gtest/gtest.h>

#include "baton/net/address.h"
#include "baton/net/sse.h"

namespace baton::net {
namespace {

TEST(Address, ReadsUrlsAsPeopleWriteThem) {
  for (const char* text : {"http://gpu-1:30000", "http://gpu-1:30000/", "gpu-1:30000"}) {
    EXPECT_EQ(Address::parse_url(text, "http"), (Address{"gpu-1", 30000})) << text;
  }
  EXPECT_EQ(Address::parse_url("http://gpu-1", "http"), (Address{"gpu-1", 80}));
  EXPECT_EQ(Address::parse_url("http://[::1]:8", "http")->to_url("tcp"), "tcp://[::1]:8");
}

TEST(Address, RefusesWhatItCannotHonour) {
  for (const char* text : {"https://a:1", "http://a:1/v1", "http://a:65536", "http://a:0", "a",
                           "http://u@a:1", "http://a b:1", "http://::1:80", ""}) {
    EXPECT_FALSE(Address::parse_url(text, "http")) << text;
  }
}

TEST(SseReader, GivesTheSameEventsHoweverTheBytesAreCut) {
  const std::string_view stream = "data: one\n\n: comment\n\nevent: x\r\ndata:two\r\n\r\ndata: cut";
  for (std::size_t step = 1; step <= stream.size(); ++step) {
    SseReader reader;
    std::vector<std::string> events;
    for (std::size_t at = 0; at < stream.size(); at += step) {
      reader.feed(stream.substr(at, step));
      while (const auto data = reader.next()) events.emplace_back(*data);
    }
    EXPECT_EQ(events, (std::vector<std::string>{"one", "two"})) << "step " << step;
    EXPECT_EQ(reader.pending_bytes(), 9U);
  }
}

}  // namespace
}  // namespace baton::net
