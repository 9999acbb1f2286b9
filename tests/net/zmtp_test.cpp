#include "zmtp.h"

#include <gtest/gtest.h>

#include "baton/base/big_endian.h"

namespace baton::net::zmtp {
namespace {

using namespace std::string_literals;

std::string complaint(const auto& result) {
  return result ? "" : result.error().message;
}

TEST(Zmtp, AMessageIsReadOnlyOnceItIsWhole) {
  const std::string payload(256, 'x');
  const std::string bytes = write_message({"", "12345678", payload});
  EXPECT_EQ(bytes, "\1\0\1\b12345678\2\0\0\0\0\0\0\1\0"s + payload);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_EQ(read_unit(std::string_view(bytes).substr(0, size))->bytes, 0U) << size;

  const std::string two = bytes + bytes;
  const Unit unit = *read_unit(two);
  EXPECT_EQ(unit.bytes, bytes.size());
  EXPECT_EQ(unit.command, "");
  EXPECT_EQ(unit.frames, (ZmqClient::Message{"", "12345678", payload}));
}

TEST(Zmtp, WhatIsTooLargeIsRefusedBeforeItHasCome) {
  EXPECT_EQ(complaint(read_unit("\2" + to_big_endian(kMaxMessageBytes))), "");
  for (const std::string& start :
       {"\2" + to_big_endian(kMaxMessageBytes + 1), "\1\1a\2" + to_big_endian(kMaxMessageBytes),
        "\1\1a\2" + to_big_endian(UINT64_MAX)})
    EXPECT_EQ(complaint(read_unit(start)), "it sent a message of over 256 MiB");
  EXPECT_EQ(complaint(read_unit(write_message({"", "", "", "", "", "", "", ""}))), "");
  EXPECT_EQ(complaint(read_unit(write_message({"", "", "", "", "", "", "", "", ""}))),
            "it sent a message of over 8 frames");
}

TEST(Zmtp, ACommandMayStandAloneOrWithinAMessage) {
  EXPECT_EQ(read_unit("\4\1x\1\1y")->command, "x");
  EXPECT_EQ(read_unit("\4\1x\1\1y")->bytes, 3U);
  const std::string bytes = "\1\1x\4\1y\0\1z"s;
  EXPECT_EQ(read_unit(bytes)->frames, (ZmqClient::Message{"x", "z"}));
  EXPECT_EQ(read_unit(bytes)->command, "y");
}

TEST(Zmtp, NoOtherFlagsAreKnown) {
  for (const std::string_view bytes : {"\5\1a", "\b\1a"})
    EXPECT_EQ(complaint(read_unit(bytes)), "it sent a frame that is not valid");
}

TEST(Zmtp, OnlyAPingIsAnsweredAndWithItsContext) {
  EXPECT_EQ(write_answer("\4PING\0\5xy"s), "\4\7\4PONGxy");
  EXPECT_EQ(write_answer("\4PING"), "");
  EXPECT_EQ(write_answer("\4PONGxy"), "");
}

TEST(Zmtp, AGreetingThatWeCannotFollowIsNamed) {
  std::string greeting = write_opening(ZmqClient::Type::dealer).substr(0, kGreetingBytes);
  EXPECT_EQ(complaint(check_greeting(greeting)), "");
  EXPECT_EQ(complaint(check_greeting(greeting.replace(12, 5, "CURVE"))),
            "it asks for the security mechanism 'CURVE'");
  EXPECT_EQ(complaint(check_greeting(greeting.replace(0, 4, "HTTP"))),
            "it is not a socket of ZeroMQ 4 or later");
}

}  // namespace
}  // namespace baton::net::zmtp
