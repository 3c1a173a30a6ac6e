#include "capture/snapshot/process_memory.h"

#include <sys/uio.h>

#include <bit>
#include <future>
#include <thread>

#include "base/bytes.h"
#include "bpf/records.h"

namespace tracegpu {

std::string ProcessMemory::copy(std::uint64_t address, std::size_t size) {
  std::string bytes(size, '\0');
  const iovec local{bytes.data(), size};
  const iovec remote{std::bit_cast<void*>(address), size};
  bytes.resize(std::max<ssize_t>(process_vm_readv(number(thread_), &local, 1, &remote, 1, 0), 0));
  reads_++;
  return bytes;
}

const std::string& ProcessMemory::page_at(std::uint64_t address) {
  // Whatever pointers a process offers, a look at it reads no more than this many pages.
  constexpr std::size_t most_pages = 16 << 10;
  static const std::string nothing;
  const std::uint64_t start = address - address % TG_PAGE_SIZE;
  if (const auto known = pages_.find(start); known != pages_.end()) return known->second;
  if (start == 0 || pages_.size() >= most_pages) return nothing;
  return pages_[start] = copy(start, TG_PAGE_SIZE);
}

std::string ProcessMemory::bytes(std::uint64_t address, std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const std::uint64_t next = address + bytes.size();
    const std::string& page = page_at(next);
    if (page.size() < TG_PAGE_SIZE) break;
    bytes.append(page, next % TG_PAGE_SIZE, size - bytes.size());
  }
  return bytes;
}

std::string ProcessMemory::text(std::uint64_t address, std::size_t most) {
  const std::string read = bytes(address, most);
  return read.substr(0, read.find('\0'));
}

std::uint64_t ProcessMemory::word(std::uint64_t address) {
  if (const auto value = read_at<std::uint64_t>(page_at(address), address % TG_PAGE_SIZE)) return *value;
  return read_at<std::uint64_t>(bytes(address, sizeof(std::uint64_t)), 0).value_or(0);
}

std::int32_t ProcessMemory::integer(std::uint64_t address) {
  return read_at<std::int32_t>(page_at(address), address % TG_PAGE_SIZE).value_or(0);
}

bool memory_answers(const tg_task& task) {
  std::packaged_task<void()> read([task] {
    std::atomic<std::uint64_t> reads;
    ProcessMemory(Tid(task.tid), reads).copy(task.stack_pointer, 1);
  });
  const std::future<void> done = read.get_future();
  try {
    std::thread(std::move(read)).detach();
  } catch (const std::system_error&) {
    return true;
  }
  return done.wait_for(std::chrono::seconds(2)) == std::future_status::ready;
}

}  // namespace tracegpu
