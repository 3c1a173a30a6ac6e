// Where a function is probed on arm64, given its machine code.
#include <gmock/gmock.h>

#include "base/bytes.h"
#include "capture/arch/probe_points.h"

namespace tracegpu::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

constexpr std::uint32_t paciasp = 0xd503233f, autiasp = 0xd50323bf, push_frame = 0xa9be7bfd, set_frame = 0x910003fd;
constexpr std::uint32_t pop_frame = 0xa8c27bfd, call = 0x94000400, ret = 0xd65f03c0, clear_x0 = 0xd2800000;

std::map<std::uint64_t, tg_probe_site> probe_points_of(const std::vector<std::uint32_t>& words) {
  constexpr std::uint64_t start = 100;
  const std::string code(as_bytes(words.data(), 4 * words.size()));
  const auto read = [&](std::uint64_t address, std::uint64_t size) {
    return address - start < code.size() ? code.substr(address - start, size) : "";
  };
  return arch::find_probe_points(read, {start, code.size(), 7, 1, true});
}

TEST(ProbePoints, EntryIsTheFirstBranchAndEachReturnIsAWayOut) {
  constexpr std::uint32_t move_to_x19 = 0xaa0003f3;
  const auto sites =
      probe_points_of({paciasp, push_frame, set_frame, move_to_x19, clear_x0, call, pop_frame, autiasp, ret});
  ASSERT_THAT(sites, ElementsAre(Key(120), Key(132)));
  EXPECT_EQ(sites.at(120).depth, 32U);
  EXPECT_TRUE(sites.at(120).has_frame);
  EXPECT_EQ(sites.at(120).places & 255, 19U);
  EXPECT_TRUE(sites.at(132).ways_out[1].exists);
}

TEST(ProbePoints, ArgumentIsFollowedOntoTheStack) {
  constexpr std::uint32_t store_at_24 = 0xf9000fe0, clear_v0 = 0x4f000400;
  EXPECT_EQ(probe_points_of({push_frame, store_at_24, clear_x0, call}).at(112).places & 255, TG_FIRST_STACK_PLACE + 6U);
  EXPECT_EQ(probe_points_of({clear_v0, ret}).at(104).places & 255, 0U);
}

TEST(ProbePoints, FunctionWithNoSafeInstructionIsNotProbed) {
  constexpr std::uint32_t decrement_x1 = 0xd1000421, loop_on_x1 = 0xb5ffffe1, align_stack = 0x927ae93f;
  EXPECT_THAT(probe_points_of({clear_x0, ret}), IsEmpty()) << "its argument is lost";
  EXPECT_THAT(probe_points_of({decrement_x1, loop_on_x1, ret}), IsEmpty()) << "the branch is in a loop";
  EXPECT_THAT(probe_points_of({align_stack, ret}), IsEmpty()) << "its stack pointer is lost";
  EXPECT_THAT(probe_points_of({push_frame}), IsEmpty()) << "it is cut short";
}

TEST(ProbePoints, FunctionThatCanLeaveUnseenHasNoWaysOut) {
  constexpr std::uint32_t skip_if_x1 = 0xb5000041, jump_away = 0x14000400, authenticated_ret = 0xd65f0bff;
  for (const std::uint32_t leaving : {jump_away, authenticated_ret}) {
    const auto sites = probe_points_of({skip_if_x1, leaving, ret});
    ASSERT_THAT(sites, ElementsAre(Key(100)));
    EXPECT_FALSE(sites.at(100).has_ways_out);
  }
}

}  // namespace
}  // namespace tracegpu::test
