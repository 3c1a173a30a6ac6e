#include "capture/descriptors/pairing.h"

#include <algorithm>

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_waiting = 1024;
constexpr std::size_t most_sockets = 8192;
// How long a sender may be kept off the CPU between queueing a message and reaching its hook.
constexpr Duration longest_overtaking = 2s;

bool agree(const MessageMark& a, const MessageMark& b) {
  const std::uint32_t common = std::min(a.payload_size, b.payload_size);
  const std::uint64_t mask = common >= 8 ? ~0UL : (1UL << common * 8) - 1;
  // A sender's descriptor may have been closed by the time that we looked.
  const auto same_file = [](std::uint64_t x, std::uint64_t y) { return x == y || x == 0 || y == 0; };
  return !a.files.empty() && ((a.payload ^ b.payload) & mask) == 0 && std::ranges::equal(a.files, b.files, same_file);
}

// Queue order says nothing if a record may be missing from it.
bool order_is_whole(Time earlier, const MessageMark& later) {
  return later.last_loss == Time{} || later.last_loss < earlier - longest_overtaking;
}

}  // namespace

void TransferPairing::observe(Captured& captured) {
  if (!captured.message) return;
  Event& event = captured.event;
  auto* sent = std::get_if<DescriptorsSent>(&event.what);
  auto* received = std::get_if<DescriptorsReceived>(&event.what);
  TransferId& id = sent != nullptr ? sent->end.id : received->end.id;
  // A failed send has no other half, and the halves of a pidfd_getfd come together.
  if (captured.message->sending_socket == 0 || (sent != nullptr && !sent->error.empty())) {
    id = TransferId{sent != nullptr ? ++ids_made_ : ids_made_};
    return;
  }
  if (sockets_.size() >= most_sockets) forget_idle_sockets();
  Socket& socket = sockets_[captured.message->sending_socket];
  socket.last_used = event.time;
  Half half{.time = event.time,
            .pid = event.pid,
            .mark = captured.message,
            .peeked = received != nullptr && received->peeked};
  id = sent != nullptr ? pair_send(socket, std::move(half), event.tid) : pair_receipt(socket, std::move(half));
}

TransferId TransferPairing::pair_send(Socket& socket, Half send, Tid tid) {
  if (socket.senders.size() >= most_waiting) socket.senders.clear();
  Sender& sender = socket.senders[tid];
  if (!send.mark->late) sender.call_began_after = std::max(sender.last_send, send.time - longest_overtaking);
  sender.last_send = send.time;
  const Time call_began_after = sender.call_began_after;
  const auto overtook = [&](const Half& receipt) {
    const bool same_buffer = send.mark->buffer == 0 || (receipt.peeked && receipt.mark->buffer == send.mark->buffer);
    return same_buffer && receipt.time > call_began_after && agree(*receipt.mark, *send.mark) &&
           order_is_whole(receipt.time, *send.mark);
  };
  const auto latest = std::find_if(socket.receipts.rbegin(), socket.receipts.rend(), overtook);
  if (latest != socket.receipts.rend()) {
    const Half receipt = *latest;
    socket.receipts.erase(std::next(latest).base());
    if (std::ranges::any_of(socket.receipts,
                            [&](const Half& other) { return overtook(other) && other.pid != receipt.pid; })) {
      return TransferId{++ids_made_};
    }
    if (!receipt.peeked) return receipt.id;
    send.id = receipt.id;
  }
  return wait_in(socket.sends, std::move(send));
}

TransferId TransferPairing::pair_receipt(Socket& socket, Half receipt) {
  const MessageMark& mark = *receipt.mark;
  // The buffer may have held an earlier message that an untraced process received, and may hold a later one by now.
  auto send = socket.sends.end();
  for (auto next = socket.sends.begin(); next != socket.sends.end(); ++next) {
    if (next->mark->buffer != mark.buffer || !agree(*next->mark, mark)) continue;
    // Two senders can both take one queued message for theirs.
    if (send != socket.sends.end() && send->pid != next->pid) send->ambiguous = next->ambiguous = true;
    if (send == socket.sends.end() || next->time <= mark.offered) send = next;
  }
  const auto candidate = [&](const Half& s) { return s.mark->buffer == 0 && agree(*s.mark, mark); };
  // A sender that found this message gone may have put its next one in the same buffer.
  if (send != socket.sends.end() && send->time > mark.offered && std::any_of(socket.sends.begin(), send, candidate))
    send = socket.sends.end();
  bool sure = send != socket.sends.end() && !send->ambiguous && mark.last_loss < send->time;
  if (send == socket.sends.end()) {
    send = std::ranges::find_if(socket.sends, candidate);
    // The hooks of two processes need not fire in the order in which their messages were queued.
    for (auto rival = send; rival != socket.sends.end(); ++rival) {
      if (candidate(*rival) && rival->pid != send->pid) rival->ambiguous = send->ambiguous = true;
    }
    sure = send != socket.sends.end() && !send->ambiguous && order_is_whole(send->time, mark);
  }
  if (send != socket.sends.end()) {
    const TransferId id = sure ? send->id : TransferId{++ids_made_};
    if (!receipt.peeked) socket.sends.erase(send);
    return id;
  }
  // No send is known, but a peek at the same message may be.
  const auto peek = std::ranges::find_if(socket.receipts, [&](const Half& r) {
    return r.peeked && r.mark->buffer == mark.buffer && agree(*r.mark, mark) && mark.last_loss < r.time;
  });
  if (peek != socket.receipts.end()) {
    receipt.id = peek->id;
    socket.receipts.erase(peek);
  }
  return wait_in(socket.receipts, std::move(receipt));
}

TransferId TransferPairing::wait_in(std::deque<Half>& halves, Half half) {
  if (half.id == TransferId{}) half.id = TransferId{++ids_made_};
  if (halves.size() >= most_waiting) halves.pop_front();
  return halves.emplace_back(std::move(half)).id;
}

void TransferPairing::forget_idle_sockets() {
  std::vector<Time> times;
  times.reserve(sockets_.size());
  for (const auto& [address, socket] : sockets_) times.push_back(socket.last_used);
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  std::erase_if(sockets_, [&](const auto& entry) { return entry.second.last_used <= *middle; });
}

}  // namespace tracegpu
