// How long the collector waits on each user's filesystems.
#include "capture/code/patience.h"

#include <gtest/gtest.h>
#include <sys/sysmacros.h>

namespace tracegpu::test {
namespace {

TEST(Budget, AllowsABurstAndThenAShareOfTime) {
  using std::chrono::seconds;
  Budget budget(seconds(4), 20);
  const Time start(seconds(1000));
  budget.spend(seconds(4), start);
  EXPECT_EQ(budget.left(start), seconds(0));
  EXPECT_EQ(budget.left(start + seconds(20)), seconds(1));
  EXPECT_EQ(budget.left(start + seconds(9999)), seconds(4));
}

TEST(Patience, SlowMountsCostOnlyTheirUserAndOnlyForAWhile) {
  using std::chrono::seconds;
  Patience patience;
  const Time now(seconds(1000));
  const auto mount = [](unsigned number) { return makedev(0, 100'000 + number); };
  for (unsigned number = 0; number < 4; number++) {
    patience.set_served_by_user(mount(number), true);
    ASSERT_GT(patience.limit_for({1000, mount(number)}, now), seconds(0));
    patience.note_answer({1000, mount(number)}, seconds(1), now);
  }
  EXPECT_EQ(patience.limit_for({1000, mount(9)}, now), seconds(0));
  EXPECT_EQ(patience.limit_for({1000, makedev(8, 1)}, now), seconds(2)) << "a disk is root's";
  EXPECT_EQ(patience.limit_for({1001, mount(9)}, now), seconds(2));
  EXPECT_EQ(patience.limit_for({1000, mount(9)}, now + seconds(60)), seconds(2));
}

}  // namespace
}  // namespace tracegpu::test
