#include "capture/descriptors/pairing.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

// Every message here has the same socket, file and payload, so only buffers and order can tell them apart.
class Pairing : public testing::Test {
 protected:
  TransferId send(int pid, std::uint64_t buffer) {
    return std::get<DescriptorsSent>(observe(pid, buffer, DescriptorsSent{})).end.id;
  }
  TransferId receive(std::uint64_t buffer) {
    return std::get<DescriptorsReceived>(observe(9, buffer, DescriptorsReceived{})).end.id;
  }
  // Later receipts are of a message that the kernel offers now.
  void offer() { offered_ = now_ += 1ms; }
  void lose_a_record() { last_loss_ = now_ += 1ms; }

 private:
  Event::What observe(int pid, std::uint64_t buffer, Event::What what) {
    now_ += 1ms;
    const Time offered = offered_.value_or(now_);
    Captured captured{
        .event = {now_, Pid{pid}, Tid{pid}, std::move(what)},
        .message = std::make_shared<MessageMark>(MessageMark{1, buffer, 'x', 1, {77}, last_loss_, offered})};
    pairing_.observe(captured);
    return captured.event.what;
  }

  TransferPairing pairing_;
  Time now_{100s};
  Time last_loss_;
  std::optional<Time> offered_;
};

TEST_F(Pairing, BuffersOutrankTheOrderOfTheHooks) {
  const TransferId first = send(1, 0xa);
  const TransferId second = send(2, 0xb);
  EXPECT_EQ(receive(0xb), second);
  EXPECT_EQ(receive(0xa), first);
}

TEST_F(Pairing, ReceiverMayComeBeforeItsSender) {
  const TransferId early = receive(0xa);
  EXPECT_EQ(send(1, 0), early);
}

TEST_F(Pairing, MessageFromBeforeTheTraceShiftsNothing) {
  const TransferId old = receive(0xa);
  const TransferId sent = send(1, 0xa);
  EXPECT_NE(sent, old);
  EXPECT_EQ(receive(0xa), sent);
}

TEST_F(Pairing, BufferMayHaveBeenReusedDuringALoss) {
  const TransferId sent = send(1, 0xa);
  lose_a_record();
  EXPECT_NE(receive(0xa), sent);
}

TEST_F(Pairing, NextMessageInTheSameBufferIsNotTakenForTheOneThatWasGone) {
  offer();
  const TransferId gone = send(1, 0);
  const TransferId next = send(1, 0xa);
  EXPECT_EQ(receive(0xa), gone);
  offer();
  EXPECT_EQ(receive(0xa), next);
}

TEST_F(Pairing, TwoProcessesThatCannotBeToldApartGetNoPair) {
  const std::vector<TransferId> sent{send(1, 0), send(2, 0)};
  EXPECT_THAT(sent, Not(testing::Contains(receive(0xa))));
  EXPECT_THAT(sent, Not(testing::Contains(receive(0xb))));
}

}  // namespace
}  // namespace tracegpu::test
