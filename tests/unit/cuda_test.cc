// The CUDA model, from events alone, and the reading of what a job controls.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "capture/cuda/cupti_segment.h"
#include "capture/cuda/library.h"
#include "capture/cuda/xid_log.h"
#include "recording/codec.h"
#include "render/json/report.h"
#include "render/text/report.h"
#include "scenario.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/kernel_name.h"
#include "timeline/cuda/suspects.h"
#include "timeline/cuda/view.h"

namespace tracegpu::test {
namespace {

using testing::SizeIs;

constexpr Address context{0xc0}, stream{0x50}, other_stream{0x60};

// Process 1, with device 1's primary context current.
class Cuda : public testing::Test {
 protected:
  Cuda() {
    job.add(1, 1, CudaRecorder{"cupti", "a test"});
    announce({.name = "cuInit", .verb = CudaVerb::initialize, .result = 0});
    announce({.verb = CudaVerb::retain, .kind = CudaKind::context, .result = 0, .object = context, .device = 1});
  }

  CudaCall made_now(CudaCall call) {
    job.pass(1ms);
    call.tid = Tid{1};
    call.began = job.now();
    call.context = context;
    if (call.result) call.ended = call.began;
    if (call.result) call.progress = CudaProgress::returned;
    return call;
  }
  void announce(const CudaCall& call) { job.add(1, 1, made_now(call)); }
  void change(CudaVerb verb, Address handle, std::optional<int> result = 0) {
    announce({.name = "cuStream", .verb = verb, .kind = CudaKind::stream, .result = result, .stream = handle});
  }
  CudaCall launch(Address on) { return made_now({.name = "cuLaunchKernel", .verb = CudaVerb::launch, .stream = on}); }
  CudaCall wait(Address on, int result) {
    return made_now({.verb = CudaVerb::synchronize, .kind = CudaKind::stream, .result = result, .stream = on});
  }
  const Process& process(int pid = 1) { return *job.timeline().process(Pid{pid}, Time::max()); }
  CudaSuspects suspects() { return find_suspects(process().cuda, process().cuda.sticky_errors.at(0)); }

  Scenario job;
};

TEST_F(Cuda, CallFromALogIsJudgedByTheHandlesOwnerAtItsTime) {
  change(CudaVerb::make, stream);
  const CudaCall first_life = launch(stream);
  change(CudaVerb::destroy, stream);
  const CudaCall between = launch(stream);
  change(CudaVerb::make, stream);
  const CudaThreadSeen log{.recent = {first_life, between, launch(stream)}};
  job.add(1, 1, log);
  job.add(1, 1, log);
  ASSERT_THAT(process().cuda.stale_uses, SizeIs(1));
  EXPECT_EQ(process().cuda.stale_uses[0].call.began, between.began);
  EXPECT_EQ(cuda_object_at(process().cuda, CudaKind::stream, stream, job.now())->generation, 1U);
}

TEST_F(Cuda, DestroyThatReturnsAfterTheHandleIsReusedSparesTheNewStream) {
  change(CudaVerb::make, stream);
  const CudaCall slow =
      made_now({.name = "slow", .verb = CudaVerb::destroy, .kind = CudaKind::stream, .result = 0, .stream = stream});
  change(CudaVerb::make, stream);
  job.add(1, 1, slow);
  job.add(1, 1, launch(stream));
  EXPECT_THAT(process().cuda.stale_uses, IsEmpty());
  EXPECT_EQ(process().cuda.destroyed.at(0).destroyed->call, "slow");
}

TEST_F(Cuda, DestroyThatFailedOrHasNoResultDestroysNothing) {
  change(CudaVerb::make, stream);
  change(CudaVerb::destroy, stream, 400);
  change(CudaVerb::destroy, stream, std::nullopt);
  EXPECT_THAT(process().cuda.destroyed, IsEmpty());
}

TEST_F(Cuda, MakingWithNoResultMayHaveReusedADestroyedHandle) {
  change(CudaVerb::make, stream);
  change(CudaVerb::destroy, stream);
  change(CudaVerb::make, {}, std::nullopt);
  EXPECT_THAT(process().cuda.destroyed, IsEmpty());
}

TEST_F(Cuda, LastReleaseDestroysAPrimaryContextOnlyIfNoRetainWasMissed) {
  const CudaCall release{.verb = CudaVerb::release, .kind = CudaKind::context, .result = 0, .device = 1};
  change(CudaVerb::make, stream);
  Scenario whole = job;
  job.add(1, 1, CudaRecorder{"uprobes", "a test", "", {"late"}});
  announce(release);
  EXPECT_THAT(process().cuda.destroyed, IsEmpty());
  job = whole;
  announce(release);
  EXPECT_THAT(process().cuda.destroyed, SizeIs(2));
}

TEST_F(Cuda, OnlyAnAddressInAnAllocationIsADevicePointer) {
  announce(
      {.verb = CudaVerb::make, .kind = CudaKind::device_memory, .result = 0, .address = Address{0x1000}, .size = 16});
  EXPECT_EQ(cuda_memory_at(process().cuda, Address{0x100f}, job.now())->device, 1);
  EXPECT_EQ(cuda_memory_at(process().cuda, Address{0x1010}, job.now()), nullptr);
  EXPECT_EQ(cuda_memory_at(process().cuda, Address{0x1000}, job.now() - 1s), nullptr);
}

TEST_F(Cuda, SynchronizeClearsOnlyItsOwnStreamAndRepeatsAreOneIncident) {
  const std::vector<CudaCall> calls{launch(stream), launch(other_stream), wait(stream, 0), launch(stream),
                                    wait(stream, 700)};
  job.add(1, 1, calls.back());
  job.add(1, 1, CudaThreadSeen{.recent = calls, .calls = calls.size(), .at_error = true});
  job.add(1, 1, wait(other_stream, 700));
  ASSERT_THAT(job.incidents(), SizeIs(1));
  const auto work = suspects().unfinished;
  ASSERT_THAT(work, SizeIs(2));
  EXPECT_EQ(work[0]->began, calls[1].began);
  EXPECT_EQ(work[1]->began, calls[3].began);
}

TEST_F(Cuda, QueryOfANewEventWithAnOldHandleClearsNothing) {
  constexpr Address event{0xe0};
  const CudaCall make{.verb = CudaVerb::make, .kind = CudaKind::event, .result = 0, .object = event};
  announce(make);
  std::vector<CudaCall> calls{launch(stream), made_now({.name = "cuEventRecord",
                                                        .verb = CudaVerb::order,
                                                        .kind = CudaKind::event,
                                                        .stream = stream,
                                                        .object = event})};
  announce({.verb = CudaVerb::destroy, .kind = CudaKind::event, .result = 0, .object = event});
  announce(make);
  calls.push_back(made_now({.verb = CudaVerb::query, .kind = CudaKind::event, .result = 0, .object = event}));
  job.add(1, 1, wait(stream, 700));
  job.add(1, 1, CudaThreadSeen{.at_error = true, .work = calls, .work_calls = calls.size()});
  EXPECT_THAT(suspects().unfinished, SizeIs(1));
}

TEST_F(Cuda, TwoBlockingLaunchesThatFailTogetherGiveNoCulprit) {
  job.add(1, 1, CudaRecorder{.name = "cupti", .why = "a test", .launches_block = true});
  CudaCall first = launch(stream), second = launch(other_stream);
  second.tid = Tid{2};
  first.result = second.result = 700;
  first.ended = second.ended = job.now() + 1ms;
  job.add(1, 1, first);
  EXPECT_NE(suspects().culprit, nullptr);
  job.add(1, 2, second);
  EXPECT_EQ(suspects().culprit, nullptr);
  EXPECT_THAT(suspects().unfinished, SizeIs(2));
}

TEST_F(Cuda, ForgottenLaunchOnAnotherStreamLeavesTheListCut) {
  change(CudaVerb::make, stream);
  change(CudaVerb::make, other_stream);
  job.add(1, 1, launch(other_stream));
  const std::vector<CudaCall> calls{launch(stream), wait(stream, 0), launch(stream)};
  job.add(1, 1, wait(stream, 700));
  job.add(1, 1, CudaThreadSeen{.at_error = true, .work = calls, .work_calls = 5000});
  EXPECT_TRUE(suspects().may_be_cut);
}

TEST_F(Cuda, WhatABoundDropsIsCountedInBothReports) {
  for (int i = 0; i < 130; i++) {
    change(CudaVerb::make, stream);
    change(CudaVerb::destroy, stream);
  }
  std::vector<CudaCall> failed;
  for (int i = 0; i < 40; i++) job.add(1, 1, failed.emplace_back(wait(Address{}, 400)));
  job.add(1, 1, CudaThreadSeen{.recent = failed});
  job.add(1, 1, wait(Address{}, 700));
  Page page({});
  write_report(page, job.timeline(), job.incidents());
  EXPECT_THAT(page.text(), HasSubstr("Not kept, for lack of room: 2 destroyed objects, 9 failed calls."));
  EXPECT_THAT(json_report({{&job.timeline(), {}, false}}), testing::ContainsRegex("\"failures\": ?9"));
}

TEST_F(Cuda, ErrorThatLeavesTheContextUsableIsNoIncident) {
  for (const int result : {2, 400, 600, 701, 720}) job.add(1, 1, wait(stream, result));
  EXPECT_THAT(job.incidents(), IsEmpty());
  for (int result = 0; result < 1000; result++) EXPECT_EQ(is_sticky(result), tg_cuda_is_sticky(result) != 0) << result;
}

TEST_F(Cuda, LaunchWithNoReturnProbeIsInFlightOnlyIfTheStackSaysSo) {
  CudaCall call = launch(stream);
  call.caller = Address{0x4010};
  job.add(1, 1, CudaThreadSeen{.recent = {call}});
  const auto in_flight = [&](const std::string& function, const std::string& module, std::uint64_t caller) {
    const Stack stack{{{.function = function, .module = module}, {.address = Address{caller}}}};
    return view_cuda_thread(process(), Tid{1}, job.now(), &stack).in_flight != nullptr;
  };
  EXPECT_TRUE(in_flight("cuLaunchKernel_ptsz", "libcuda.so.1", 0x4010));
  EXPECT_TRUE(in_flight("", "libcuda.so.1", 0x4010));
  EXPECT_FALSE(in_flight("cuLaunchKernel", "libcuda.so.1", 0x5010));
  EXPECT_FALSE(in_flight("cuFuncGetAttribute", "libcuda.so.1", 0x4010));
  EXPECT_FALSE(in_flight("memcpy", "libc.so.6", 0x4010));
}

TEST_F(Cuda, ForkLeavesAnInheritanceAndExecClearsIt) {
  job.fork(1, 2);
  job.fork(2, 3);
  EXPECT_EQ(process(3).cuda.inherited->from, Pid{1});
  job.add(3, 3, MemoryCleared{});
  EXPECT_FALSE(process(3).cuda.used());
}

TEST_F(Cuda, StateSurvivesACheckpointInARecording) {
  change(CudaVerb::make, stream);
  change(CudaVerb::destroy, stream);
  job.add(1, 1, wait(stream, 700));
  job.add(1, 1, CudaThreadSeen{{context}, {launch(other_stream)}, 1, true});
  job.add(0, 0, GpuXid{"0000:01:00", 79, {}, "", "gone", job.now(), job.now(), 2});
  Timeline restored;
  for (const Event& event : job.timeline().checkpoint(0)) restored.apply(*decode_event(encode(event)));
  const auto incidents = [](const Timeline& timeline) {
    const std::string report = json_report({{&timeline, find_incidents(timeline), false}});
    return report.substr(0, report.find("\"recordings\""));
  };
  EXPECT_EQ(incidents(restored), incidents(job.timeline()));
  EXPECT_THAT(incidents(restored), HasSubstr("fallen off the bus"));
}

TEST(Xid, EveryFormOfTheLineIsRead) {
  const auto full = parse_xid("NVRM: Xid (PCI:0000:3b:00 GPU-I:01): 31, pid=4312, name=python3, Ch 8, MMU Fault");
  EXPECT_EQ(std::tie(full->gpu, full->code, full->process, full->name, full->text),
            std::tuple("0000:3b:00 GPU-I:01", 31, Pid{4312}, "python3", "Ch 8, MMU Fault"));
  EXPECT_EQ(parse_xid("NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, gone")->process, std::nullopt);
  EXPECT_EQ(parse_xid("NVRM: Xid (PCI:0000:3b:00): 48, ECC")->text, "ECC");
  for (const char* other : {"", "NVRM: Xid (", "NVRM: Xid (PCI:0): x, y", "job[1]: NVRM: Xid (PCI:0): 79, forged"})
    EXPECT_FALSE(parse_xid(other)) << other;
}

TEST(Xid, AFloodIsTwoEvents) {
  XidLog log;
  std::vector<Captured> out;
  for (int i = 0; i < 100000; i++) log.note({"0000:3b:00", 13}, Time{1s}, out);
  log.flush(Time{2s}, out);
  ASSERT_THAT(out, SizeIs(2));
  EXPECT_EQ(std::get<GpuXid>(out[1].event.what).count, 100000U);
}

TEST(KernelName, IsTheScopesAtTheFrontOfItsSymbol) {
  EXPECT_EQ(kernel_name("_ZN2at6native13reduce_kernelILi512ELi1ENS0_8Red"), "at::native::reduce_kernel");
  EXPECT_EQ(kernel_name("_ZN2at12_GLOBAL__N_14fillEv"), "at::fill");
  EXPECT_EQ(kernel_name("_Z5scalePfi"), "scale");
  for (const char* plain : {"triton_poi_0", "_Z", "_ZN99999999999999999999999x"}) EXPECT_EQ(kernel_name(plain), plain);
}

TEST(KernelName, ShowsTheOperationOfAGenericTorchKernel) {
  const std::pair<std::string, std::string> names[] = {
      {"29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_",
       "vectorized_elementwise_kernel<FillFunctor>"},
      {"29vectorized_elementwise_kernelILi4ENS0_13BinaryFunctorIN3c104HalfES4_S4_NS0_15binary_"
       "internal10MulFunctorIfEEEE",
       "vectorized_elementwise_kernel<MulFunctor>"},
      {"18elementwise_kernelILi128ELi2EZNS0_22gpu_kernel_impl_nocastINS0_15CUDAFunctor_addIfEEEEvRNS_"
       "18TensorIteratorBaseE",
       "elementwise_kernel<CUDAFunctor_add>"},
      {"27unrolled_elementwise_kernelIZZZNS0_23direct_copy_kernel_cudaERNS_18TensorIteratorBaseEENKUlvE1_clEv",
       "unrolled_elementwise_kernel<direct_copy_kernel_cuda>"},
      {"24index_elementwise_kernelILi128ELi4EZNS0_16gpu_index_kernelIZNS0_17index_kernel_implINS0_"
       "10OpaqueTypeILi4EEEEEv",
       "index_elementwise_kernel<index_kernel_impl>"},
      {"13reduce_kernelILi512ELi1ENS0_8ReduceOpIfNS0_14func_wrapper_tIfZNS0_11sum_functorIfffEclE",
       "reduce_kernel<sum_functor>"},
      {"19cunn_SoftMaxForwardILi4EfffNS0_22SoftMaxForwardEpilogueEEEv", "cunn_SoftMaxForward"}};
  for (const auto& [symbol, name] : names) EXPECT_EQ(kernel_name("_ZN2at6native" + symbol), "at::native::" + name);
}

Fd memfd_of(std::size_t size, int seals) {
  Fd fd(memfd_create("test", MFD_ALLOW_SEALING));
  EXPECT_EQ(ftruncate(fd.get(), size), 0);
  EXPECT_EQ(pwrite(fd.get(), &cupti::segment_magic, 8, 0), 8);
  EXPECT_EQ(fcntl(fd.get(), F_ADD_SEALS, seals), 0);
  return fd;
}

TEST(Segment, OneThatIsShortOrCouldShrinkIsRefused) {
  EXPECT_EQ(CuptiSegment::map(memfd_of(4096, F_SEAL_SHRINK).get()), nullptr);
  EXPECT_EQ(CuptiSegment::map(memfd_of(sizeof(cupti::Segment), 0).get()), nullptr);
  EXPECT_EQ(CuptiSegment::map(-1), nullptr);
}

TEST(Segment, RefusalNamesBothCausesOfError15) {
  const Fd fd = memfd_of(sizeof(cupti::Segment), F_SEAL_SHRINK);
  const cupti::SegmentHead head{.magic = cupti::segment_magic, .status = cupti::Status::refused, .cupti_result = 15};
  ASSERT_EQ(pwrite(fd.get(), &head, sizeof(head), 0), sizeof(head));
  EXPECT_THAT(CuptiSegment::map(fd.get())->failure(), HasSubstr("no GPU, or the driver is older"));
}

TEST(Segment, WriterThatIsOffTheCpuHoldsUpNobodyAndLosesNothing) {
  const Fd fd = memfd_of(sizeof(cupti::Segment), F_SEAL_SHRINK);
  const auto segment = CuptiSegment::map(fd.get());
  auto& shared =
      *static_cast<cupti::Segment*>(mmap(nullptr, sizeof(cupti::Segment), PROT_WRITE, MAP_SHARED, fd.get(), 0));
  shared.lifecycle.head = 2;
  shared.lifecycle.entries[0].tid = 7;
  shared.lifecycle.entries[1].tid = 8;
  shared.lifecycle.entries[1].sequence = 2;
  std::vector<Captured> out;
  for (int round = 0; round < 100; round++) ASSERT_EQ(segment->drain(Pid{1}, {}, Time::max(), out), 0U);
  ASSERT_EQ(out.size(), 1U);
  EXPECT_EQ(out[0].event.tid, Tid{8});
  shared.lifecycle.entries[0].sequence = 1;
  EXPECT_EQ(segment->drain(Pid{1}, {}, Time::max(), out), 0U);
  ASSERT_EQ(out.size(), 2U);
  EXPECT_EQ(out[1].event.tid, Tid{7});
  munmap(&shared, sizeof(shared));
}

// The framing is right, so that the garbage gets as far as the timeline and the reports.
TEST(Segment, GarbageIsReadWithinBounds) {
  const Fd fd = memfd_of(sizeof(cupti::Segment), F_SEAL_SHRINK);
  const auto segment = CuptiSegment::map(fd.get());
  auto& shared =
      *static_cast<cupti::Segment*>(mmap(nullptr, sizeof(cupti::Segment), PROT_WRITE, MAP_SHARED, fd.get(), 0));
  std::mt19937_64 random(1);
  const auto scribble = [&](auto& object) {
    for (auto* word = reinterpret_cast<__u64*>(&object); word < reinterpret_cast<__u64*>(&object + 1); word++)
      *word = random() % 8 == 0 ? random() : random() % 5;
  };
  shared.lifecycle.head = 4000;
  shared.frequent.head = random();
  for (int i = 0; i < 4; i++) scribble(shared.threads[i]);
  for (std::uint64_t i = 0; i < shared.lifecycle.head; i++) {
    cupti::Announcement& entry = shared.lifecycle.entries[i];
    scribble(entry);
    entry.sequence = i + 1;
    entry.call.row = random() % 160;
    entry.call.result = i % 100 == 0 ? 700 : 0;
  }
  std::vector<Captured> out;
  Scenario job;
  EXPECT_GT(segment->drain(Pid{1}, job.now(), job.now(), out), 0U);
  EXPECT_GT(out.size(), 3000U);
  for (const Captured& captured : out) job.add(1, 1, captured.event.what);
  Page page({.all = true});
  write_report(page, job.timeline(), job.incidents());
  EXPECT_THAT(page.text(), HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_THAT(json_report({{&job.timeline(), {}, false}}), HasSubstr("\"destroyed\""));
  munmap(&shared, sizeof(shared));
}

TEST(Library, DamagedFileHasNoProbeSites) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; round++) {
    std::string bytes = "\177ELF\2";
    while (bytes.size() < 4096) bytes += static_cast<char>(random() % 4 == 0 ? random() % 12 : 0);
    const Fd file(memfd_create("test", 0));
    write_all(file.get(), bytes);
    EXPECT_THAT(find_probe_sites(file.get()), IsEmpty());
  }
}

}  // namespace
}  // namespace tracegpu::test
