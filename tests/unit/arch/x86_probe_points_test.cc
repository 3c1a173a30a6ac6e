// Where a function is probed, given its machine code.
#include "capture/arch/probe_points.h"

#include <gmock/gmock.h>

#include <sstream>

namespace tracegpu::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

// These are indices in pt_regs.
constexpr unsigned rbx = 5, rax = 10, rdi = 14, rsp = 19;

std::map<std::uint64_t, tg_probe_site> probe_points_of(const std::string& hex, bool wants_result = true) {
  constexpr std::uint64_t start = 100;
  std::string code;
  std::istringstream in(hex);
  for (int byte = 0; in >> std::hex >> byte;) code += static_cast<char>(byte);
  const auto read = [&](std::uint64_t address, std::uint64_t size) {
    return address - start < code.size() ? code.substr(address - start, size) : "";
  };
  return arch::find_probe_points(read, {start, code.size(), 7, 1, wants_result});
}

TEST(ProbePoints, EntryIsTheFirstPushAndKnowsWhereTheArgumentsWent) {
  // endbr64; sub rsp, 8; mov rbx, rdi; xor edi, edi; push rbp
  const auto sites = probe_points_of("f3 0f 1e fa  48 83 ec 08  48 89 fb  31 ff  55", false);
  ASSERT_THAT(sites, ElementsAre(Key(113)));
  EXPECT_EQ(sites.at(113).depth, 8U);
  EXPECT_EQ(sites.at(113).places & 255, rbx);
  EXPECT_EQ(probe_points_of("55", false).at(100).places & 255, rdi);
}

TEST(ProbePoints, FunctionWithNoSafeInstructionIsNotProbed) {
  EXPECT_THAT(probe_points_of("31 c0  c3"), IsEmpty()) << "xor eax, eax; ret";
  EXPECT_THAT(probe_points_of("31 ff  55"), IsEmpty()) << "its argument is lost before the push";
  EXPECT_THAT(probe_points_of("ff ce  75 fc  c3"), IsEmpty()) << "the jump is in a loop";
  EXPECT_THAT(probe_points_of("0f"), IsEmpty()) << "it is cut short";
}

TEST(ProbePoints, ResultIsReadAtTheJumpThatTestsIt) {
  // push rbx; call work; mov ebx, eax; test eax, eax; jne failed; done: mov eax, ebx; pop rbx; ret
  // failed: call log; jmp done
  const auto sites = probe_points_of("53  e8 00 10 00 00  89 c3  85 c0  75 04  89 d8  5b  c3  e8 00 20 00 00  eb f5");
  ASSERT_THAT(sites, ElementsAre(Key(100), Key(110)));
  EXPECT_TRUE(sites.at(100).has_ways_out);
  for (const tg_way_out& way : sites.at(110).ways_out) {
    const auto& [is_taken, result, slot] = way;
    EXPECT_TRUE(is_taken);
    EXPECT_THAT(result.base, testing::AnyOf(rbx, rax));
    EXPECT_EQ(slot.base, rsp);
    EXPECT_EQ(slot.offset, 8);
  }
}

TEST(ProbePoints, FunctionThatCallsFirstIsProbedAtThatCallAlone) {
  // sub rsp, 8; call work; test eax, eax; jne done; done: add rsp, 8; ret
  const auto sites = probe_points_of("48 83 ec 08  e8 00 10 00 00  85 c0  75 00  48 83 c4 08  c3");
  ASSERT_THAT(sites, ElementsAre(Key(104)));
  EXPECT_EQ(sites.at(104).depth, 8U);
  EXPECT_FALSE(sites.at(104).has_ways_out);
}

TEST(ProbePoints, FailedCheckOfTheCanaryIsNoWayToReturn) {
  // push rbx; call work; sub rdx, fs:0x28; je fine; call __stack_chk_fail; fine: pop rbx; ret
  EXPECT_THAT(probe_points_of("53  e8 00 10 00 00  64 48 2b 14 25 28 00 00 00  74 05  e8 00 20 00 00  5b  c3"),
              ElementsAre(Key(100), Key(115)));
}

TEST(ProbePoints, FunctionThatCanReturnUnseenIsProbedOnlyAtItsEntry) {
  // push rbx; test edi, edi; je refuse; call work; pop rbx; ret; refuse: mov eax, 1; pop rbx; ret
  const auto sites = probe_points_of("53  85 ff  74 07  e8 00 10 00 00  5b  c3  b8 01 00 00 00  5b  c3");
  ASSERT_THAT(sites, ElementsAre(Key(100)));
  EXPECT_FALSE(sites.at(100).has_ways_out);
}

}  // namespace
}  // namespace tracegpu::test
