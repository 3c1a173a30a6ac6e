// nccl_ranks NAME: waits for a key, and then uses NCCL in one way, or misuses it. `refused` and `cost` run on the real
// library with no GPU. The rest need the double.
#include <nccl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sys/syscall.h>
#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>
#include <functional>
#include <map>
#include <stdexcept>
#include <thread>
#include <vector>

#include "job.h"

namespace {

void say(const std::string& words) { dprintf(STDOUT_FILENO, "%s\n", words.c_str()); }

struct Rank {
  int number = 0;
  ncclComm_t world = nullptr;
  CUstream stream = nullptr;

  void reduce(std::size_t count, ncclComm_t group = nullptr) const {
    ncclAllReduce(nullptr, nullptr, count, ncclFloat32, ncclSum, group != nullptr ? group : world, stream);
  }

  void train(int steps) const {
    for (int step = 0; step < steps; step++) {
      reduce(1024);
      check(cuStreamSynchronize(stream));
    }
  }

  void wait_for_ever() const {
    say("rank " + std::to_string(number) + " waits");
    cuStreamSynchronize(stream);
    while (true) pause();
  }
};

void hang_from_now_on() { setenv("NCCL_DOUBLE_HANGS", "1", 1); }

// Each rank is a child, and each makes the communicator in another way.
std::vector<pid_t> start_ranks(int size, const std::function<void(const Rank&)>& work) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  std::vector<pid_t> pids;
  for (int number = 0; number < size; number++) {
    if (pids.emplace_back(fork()) != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    use_device(0);
    Rank rank{number, nullptr, new_stream()};
    ncclConfig_t config{.blocking = 0};
    if (number % 3 == 0) ncclCommInitRank(&rank.world, size, id, number);
    if (number % 3 == 1) ncclCommInitRankConfig(&rank.world, size, id, number, &config);
    if (number % 3 == 2) ncclCommInitRankScalable(&rank.world, size, number, 1, &id, nullptr);
    work(rank);
    _exit(0);
  }
  return pids;
}

int reap_all() {
  while (wait(nullptr) > 0) continue;
  return 0;
}

// After more steps than a log holds, rank 1 stays away.
int one_stays_away() {
  start_ranks(3, [](const Rank& rank) {
    rank.train(300);
    hang_from_now_on();
    if (rank.number != 1) {
      ncclAllGather(nullptr, nullptr, 8, ncclInt64, rank.world, rank.stream);
      rank.reduce(1024);
    }
    rank.wait_for_ever();
  });
  return reap_all();
}

// The two ranks use two communicators in opposite orders.
int orders_differ() {
  start_ranks(2, [](const Rank& rank) {
    ncclComm_t second = nullptr;
    ncclCommSplit(rank.world, 0, 0, &second, nullptr);
    hang_from_now_on();
    rank.reduce(1024, rank.number == 0 ? rank.world : second);
    rank.wait_for_ever();
  });
  return reap_all();
}

// Rank 1 waits for a kernel of its own that never ends, so it does not reach the next collective.
int endless_kernel() {
  start_ranks(3, [](const Rank& rank) {
    rank.train(2);
    hang_from_now_on();
    if (rank.number == 1) launch(load_kernel("attention_spin"), rank.stream);
    if (rank.number != 1) rank.reduce(1024);
    rank.wait_for_ever();
  });
  return reap_all();
}

// Rank 2 has a smaller tensor. At the next key, rank 0 is aborted as by a watchdog.
int sizes_differ() {
  const std::vector<pid_t> pids = start_ranks(3, [](const Rank& rank) {
    rank.train(5);
    hang_from_now_on();
    rank.reduce(rank.number == 2 ? 512 : 1024);
    rank.wait_for_ever();
  });
  if (getchar() == EOF) return 1;
  kill(pids[0], SIGABRT);
  waitpid(pids[0], nullptr, 0);
  for (const pid_t pid : pids) kill(pid, SIGTERM);
  return reap_all();
}

// As `sizes_differ`, but at the next key rank 0's watchdog does as PyTorch's does under torchrun.
int watchdog_aborts() {
  const std::vector<pid_t> pids = start_ranks(2, [](const Rank& rank) {
    const CUcontext context = use_device(0);
    std::thread([&] {
      if (rank.number != 0 || getchar() == EOF) return;
      check(cuCtxSetCurrent(context));
      ncclCommAbort(rank.world);
      throw std::runtime_error("Watchdog caught collective operation timeout: WorkNCCL(SeqNum=6, OpType=ALLREDUCE)");
    }).detach();
    rank.train(5);
    hang_from_now_on();
    rank.reduce(rank.number == 1 ? 512 : 1024);
    rank.wait_for_ever();
  });
  waitpid(pids[0], nullptr, 0);
  kill(pids[1], SIGTERM);
  return reap_all() + 1;
}

__attribute__((noinline)) void load_first_batch() {
  int ends[2] = {};
  char byte = 0;
  if (pipe(ends) != 0 || read(ends[0], &byte, 1) != 1) abort();
}

// PyTorch makes the communicator in its first collective, which rank 1 never reaches.
int one_never_joins() {
  hang_from_now_on();
  for (const char* number : {"0", "1"}) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("RANK", number, 1);
    setenv("WORLD_SIZE", "2", 1);
    execl("/proc/self/exe", "nccl_ranks", "joins_as_its_rank", nullptr);
  }
  return reap_all();
}

int joins_as_its_rank() {
  use_device(0);
  const int number = std::stoi(getenv("RANK"));
  if (number == 1) load_first_batch();
  ncclComm_t world = nullptr;
  return ncclCommInitRank(&world, 2, {"an id"}, number);
}

// Healthy: every sample finds the ranks in a wait for the GPU.
template <int Steps>
int bound_by_the_gpu() {
  start_ranks(2, [](const Rank& rank) {
    CUfunction kernel = load_kernel("slow_matmul");
    say("rank " + std::to_string(rank.number) + " runs");
    for (int step = 0; step < Steps; step++) {
      launch(kernel, rank.stream);
      rank.train(1);
    }
  });
  return reap_all();
}

// The even and the odd ranks each get a communicator, in reverse order. In the odd one, a send has no receive.
int splits() {
  start_ranks(4, [](const Rank& rank) {
    static ncclComm_t half = nullptr, none = nullptr;
    ncclConfig_t config{.blocking = rank.number < 2 ? 1 : 0};
    ncclResult_t state = ncclSuccess;
    ncclCommSplit(rank.world, NCCL_SPLIT_NOCOLOR, 0, &none, nullptr);
    ncclCommSplit(rank.world, rank.number % 2, -rank.number, &half, &config);
    ncclCommGetAsyncError(rank.world, &state);
    rank.reduce(rank.number % 2 == 0 ? 16 : 32, half);
    if (rank.number >= 2) ncclSend(nullptr, 4, ncclInt32, 1, half, rank.stream);
    if (rank.number == 0) ncclRecv(nullptr, 4, ncclInt32, 0, half, rank.stream);
    ncclCommDestroy(half);
  });
  return reap_all();
}

__attribute__((noinline)) int join_alone() {
  std::thread([] {
    std::string call;
    while (call != std::to_string(SYS_clock_nanosleep))
      std::ifstream("/proc/self/task/" + std::to_string(getpid()) + "/syscall") >> call;
    abort();
  }).detach();
  hang_from_now_on();
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  ncclComm_t world = nullptr;
  return ncclCommInitRank(&world, 2, id, 0);
}

// With no GPU the real library makes no communicator. It refuses this one for its lack of a magic number.
ncclComm_t fake_communicator() {
  static std::vector<char> zeros(16 << 20);
  return reinterpret_cast<ncclComm_t>(zeros.data());
}

// The id is made up, because ncclGetUniqueId would listen on the network.
int refused() {
  ncclUniqueId id{"an id"};
  ncclComm_t made = nullptr, fake = fake_communicator();
  auto* stream = reinterpret_cast<CUstream>(0x5000);
  for (const ncclResult_t result :
       {ncclCommInitRank(&made, 4, id, 0), ncclCommInitRankConfig(&made, 4, id, 1, nullptr),
        ncclCommInitRankScalable(&made, 4, 2, 1, &id, nullptr),
        ncclAllReduce(nullptr, nullptr, 1, ncclFloat32, ncclAvg, fake, stream),
        ncclReduceScatter(nullptr, nullptr, 2, ncclBfloat16, ncclMax, fake, stream),
        ncclReduce(nullptr, nullptr, 3, ncclFloat64, ncclMin, 5, fake, stream),
        ncclAllGather(nullptr, nullptr, 4, ncclInt64, fake, stream),
        ncclBroadcast(nullptr, nullptr, 5, ncclUint8, 6, fake, stream),
        ncclBcast(nullptr, 6, ncclInt32, 7, fake, stream), ncclSend(nullptr, 7, ncclFloat16, 8, fake, stream),
        ncclRecv(nullptr, 8, ncclInt8, 9, fake, stream)}) {
    say("result " + std::to_string(result));
  }
  return 0;
}

// Prints the nanoseconds of one call, from the best of many rounds.
int cost() {
  constexpr int calls = 2000;
  auto best = std::chrono::nanoseconds::max();
  for (int round = 0; round < 100; round++) {
    const auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++)
      ncclAllReduce(nullptr, nullptr, 1, ncclFloat32, ncclSum, fake_communicator(), nullptr);
    best = std::min<std::chrono::nanoseconds>(best, std::chrono::steady_clock::now() - began);
  }
  say(std::to_string(best.count() / calls) + " ns");
  return 0;
}

}  // namespace

int run_nccl_ranks(int argc, char** argv) {
  const std::map<std::string, int (*)()> scenarios{{"one_stays_away", one_stays_away},
                                                   {"sizes_differ", sizes_differ},
                                                   {"splits", splits},
                                                   {"watchdog_aborts", watchdog_aborts},
                                                   {"one_never_joins", one_never_joins},
                                                   {"bound_by_the_gpu", bound_by_the_gpu<7>},
                                                   {"long_on_the_gpu", bound_by_the_gpu<1000>},
                                                   {"orders_differ", orders_differ},
                                                   {"endless_kernel", endless_kernel},
                                                   {"join_alone", join_alone},
                                                   {"refused", refused},
                                                   {"cost", cost}};
  if (argc == 2 && argv[1] == std::string("joins_as_its_rank")) return joins_as_its_rank();
  if (argc != 2 || !scenarios.contains(argv[1])) return 2;
  say("ready");
  return getchar() == EOF ? 1 : scenarios.at(argv[1])();
}
