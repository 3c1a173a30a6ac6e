// Xids: the driver's lines, NVIDIA's action for each, whose they are, and the address in an Xid 31.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <regex>

#include "base/handles.h"
#include "capture/cuda/xid_log.h"
#include "diagnose/diagnose.h"
#include "incidents/needed_stacks.h"
#include "incidents/thread_view.h"
#include "render/text/incident/xid.h"
#include "scenario.h"
#include "timeline/cuda/xid_address.h"
#include "timeline/cuda/xid_catalog.h"
#include "timeline/cuda/xid_view.h"

namespace tracegpu::test {
namespace {

GpuXid parsed_xid(const std::string& line) { return parse_xid(line).value_or(GpuXid{.code = -1}); }

std::string action_for(const std::string& rest) {
  return std::string(xid_action_name(meaning_of(parsed_xid("NVRM: Xid (PCI:0000:3b:00): " + rest)).action));
}

// Each case in the file is a line of a kernel log, and under it what must be read from it.
TEST(Xid, LinesFromPublicReportsAreRead) {
  std::ifstream file(SOURCE_DIR "/tests/recordings/xid-lines.txt");
  int lines = 0;
  for (std::string line, expected; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    std::getline(file, expected);
    const GpuXid xid = parsed_xid(line);
    const auto fault = page_fault_in(xid);
    EXPECT_EQ(fmt::format("  {} on {}, pid {} '{}', {}{}", xid_name(xid), xid_device(xid), xid.process.value_or(Pid{}),
                          xid.name, xid_action_name(meaning_of(xid).action),
                          fault ? fmt::format(", {} {:#x}", fault->access, number(fault->page)) : ""),
              expected);
    EXPECT_TRUE(!xid.text.empty() && line.ends_with(xid.text)) << line;
    lines++;
  }
  EXPECT_GE(lines, 20);
}

TEST(Xid, ASwitchsRegisterDumpsAndOthersLinesAreNotErrors) {
  for (const char* line : {"nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Data {0x50610002, 0x10100030}",
                           "nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Severity 1 Engine instance 30",
                           "nvidia-nvswitch-job[7]: SXid (PCI:0000:a9:00.0): 20034, Fatal, forged"})
    EXPECT_FALSE(parse_xid(line)) << line;
}

TEST(Xid, EachCodeHasTheCatalogsAction) {
  const std::map<std::string, std::vector<int>> catalog{
      {"ignore", {43, 63, 92, 121, 137}},
      {"restart-job", {8, 11, 13, 25, 31, 32, 69, 94}},
      {"reset-gpu", {46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158}},
      {"check-links", {74, 144, 145, 146, 147, 148, 149, 150}},
      {"reboot-node", {79}},
      {"follow-other", {45, 171, 172}},
      {"unknown", {9999}}};
  for (const auto& [action, codes] : catalog) {
    for (const int code : codes) EXPECT_EQ(action_for(fmt::format("{}, RLW Fatal XC0", code)), action) << code;
  }
  EXPECT_EQ(action_for("145, logged for another job"), "unknown");
}

constexpr char reset_required[] = "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)";
constexpr char reboot_required[] =
    "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x2 (Node Reboot Required)";

TEST(Xid, TwoRecoveryActionsAreNotFolded) {
  XidLog log;
  std::vector<Captured> out;
  for (const std::string rest : {reset_required, reboot_required})
    log.note(parsed_xid("NVRM: Xid (PCI:0000:3b:00): " + rest), Time{1s}, out);
  Timeline timeline;
  for (const Captured& each : out) timeline.apply(each.event);
  ASSERT_EQ(timeline.xids().size(), 2U);
  EXPECT_EQ(meaning_of(timeline.xids()[0]).action, XidAction::reset_gpu);
  EXPECT_EQ(meaning_of(timeline.xids()[1]).action, XidAction::reboot_node);
}

TEST(Xid, TheDriverSaysWhichDeviceFileIsThatGpus) {
  const auto gpus = std::filesystem::path(testing::TempDir()) / fmt::format("driver-double-{}", getpid());
  std::filesystem::create_directories(gpus / "0000:3b:00.0");
  std::ofstream(gpus / "0000:3b:00.0/information") << "Bus Location: \t 0000:3b:00.0\nDevice Minor: \t 5\n";
  XidLog log(gpus);
  std::filesystem::remove_all(gpus);
  std::vector<Captured> out;
  log.note(parsed_xid("NVRM: Xid (PCI:0000:3b:00 GPU-I:01): 48, ECC"), Time{1s}, out);
  log.note(parsed_xid("NVRM: Xid (PCI:0000:5e:00): 48, ECC"), Time{1s}, out);
  EXPECT_EQ(std::get<GpuXid>(out.at(0).event.what).device_file, "/dev/nvidia5");
  EXPECT_EQ(std::get<GpuXid>(out.at(1).event.what).device_file, "");
}

// Process 1 uses CUDA on a host whose GPU number N is at the address 0000:0N:00.
class GpuJob : public Scenario {
 public:
  explicit GpuJob(std::initializer_list<int> gpus = {}) {
    add(1, 1, CudaRecorder{"uprobes", "it was asked for"});
    for (const std::uint64_t gpu : gpus)
      add(1, 1, Mapping{range((gpu + 1) << 20, (gpu + 2) << 20), "rw-s", fmt::format("/dev/nvidia{}", gpu)});
  }

  void log(int gpu, const std::string& rest) {
    GpuXid xid = parsed_xid(fmt::format("NVRM: Xid (PCI:0000:0{}:00): {}", gpu, rest));
    xid.device_file = fmt::format("/dev/nvidia{}", gpu);
    log(xid);
  }
  void log(GpuXid xid) {
    xid.first = xid.last = now();
    xid.count = 1;
    add(0, 0, xid);
  }
  void log_page_fault(std::uint64_t page, int pid = 1) {
    log(0, fmt::format(
               "31, pid={}, name=job, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted "
               "@ {:#x}_{:08x}. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
               pid, page >> 32, page & UINT32_MAX));
  }

  void call(CudaCall call) {
    call.progress = CudaProgress::returned;
    call.tid = Tid{1};
    call.ended = call.began = now();
    call.result = call.result.value_or(0);
    add(1, 1, call);
  }
  void allocate(std::uint64_t address, std::uint64_t size, const StackRef& stack = {}) {
    call({.name = "cuMemAlloc",
          .verb = CudaVerb::make,
          .kind = CudaKind::device_memory,
          .address = Address{address},
          .size = size,
          .stack = stack});
  }
  void release(std::uint64_t address) {
    call(
        {.name = "cuMemFree", .verb = CudaVerb::destroy, .kind = CudaKind::device_memory, .address = Address{address}});
  }
  void fail(int result = 700) { call({.name = "cuCtxSynchronize", .verb = CudaVerb::synchronize, .result = result}); }

  // Its id is empty if there is none.
  Finding finding() {
    const std::vector<Finding> findings = diagnose(timeline()).at(0).findings;
    const auto found = std::ranges::find(findings, "gpu-xid", &Finding::id);
    return found == findings.end() ? Finding{} : *found;
  }
  std::string verdict() {
    const Finding found = finding();
    return found.id.empty() ? "none" : fmt::format("{}: {}", confidence_name(found.confidence), found.summary);
  }
  std::vector<int> shown() {
    const Incident incident = incidents().at(0);
    std::vector<int> codes;
    for (const NearXid& near : xids_around(timeline(), *incident.process, incident.time))
      codes.push_back(near.xid->code);
    return codes;
  }
};

constexpr char warp_exception[] = "Graphics SM Warp Exception on (GPC 1, TPC 1, SM 1): Out Of Range Address";

TEST(XidOwner, AnXid13BelongsToTheProcessThatTheNextLineNames) {
  for (const std::string stamp : {"", "pid=900, name=nvidia-smi, ", "pid=901, name=exporter, ", "pid=1, name=job, "}) {
    GpuJob ours, theirs;
    for (GpuJob* job : {&ours, &theirs}) {
      job->log(0, "13, " + stamp + warp_exception);
      job->log(0, fmt::format("43, pid={}, name=job, Ch 00000008", job == &ours ? 1 : 77));
      job->fail();
    }
    EXPECT_THAT(ours.verdict(), HasSubstr("observed: the GPU driver logged Xid 13")) << stamp;
    EXPECT_EQ(theirs.verdict(), "none") << stamp;
    EXPECT_THAT(theirs.shown(), IsEmpty()) << stamp;
  }
}

TEST(XidOwner, AnXidThatNamesNobodyIsOnlyAGuessAndNeedsAFailedCall) {
  GpuJob failed({0}), crashed({0});
  failed.log(0, std::string("13, ") + warp_exception);
  failed.fail();
  EXPECT_THAT(failed.verdict(), HasSubstr("possible"));
  EXPECT_THAT(sentences_of(failed.finding().evidence), testing::Contains(HasSubstr("may be another job's")));
  crashed.log(0, std::string("13, ") + warp_exception);
  crashed.segfault(1);
  EXPECT_THAT(crashed.shown(), IsEmpty());
}

TEST(XidOwner, TheJobsOwnFaultOutranksAnotherGpus) {
  for (const char* other : {"63, Row Remapper: New row marked for remapping", "79, GPU has fallen off the bus."}) {
    GpuJob job({0, 1});
    job.log(1, other);
    job.log_page_fault(0x7f00'0000'0000);
    job.fail();
    EXPECT_EQ(job.verdict(), "observed: the GPU wrote to an illegal address (Xid 31)");
    EXPECT_THAT(job.finding().advice, HasSubstr("usually the application's"));
  }
}

TEST(XidOwner, AGpuThatTheProcessDoesNotUseIsNeverItsCause) {
  GpuJob job({0});
  job.log(1, "79, GPU has fallen off the bus.");
  job.log(1, std::string("13, ") + warp_exception);
  job.fail(719);
  EXPECT_EQ(job.verdict(), "none");
  EXPECT_THAT(job.shown(), IsEmpty());
}

TEST(XidOwner, AnotherJobsContainedMemoryErrorIsNotOurs) {
  GpuJob job({0});
  job.log(0, "94, pid=77, name=other, Contained: SM (0x1). RST: No, D-RST: No");
  job.fail();
  EXPECT_EQ(job.verdict(), "none");
}

TEST(XidOwner, AFailureOfItsGpuLeadsOnlyIfItCameFirst) {
  GpuJob before({0, 1}), after({0, 1});
  before.log(0, "48, pid=77, name=other, An uncorrectable double bit error");
  for (GpuJob* job : {&before, &after}) job->log_page_fault(0x7f00'0000'0000);
  after.log(0, "62, 2023b230 20238a3a");
  for (GpuJob* job : {&before, &after}) job->fail();
  EXPECT_THAT(before.verdict(), HasSubstr("likely: the GPU driver logged Xid 48"));
  EXPECT_THAT(after.verdict(), HasSubstr("observed: the GPU wrote to an illegal address"));
}

TEST(XidOwner, OneOfSeveralGpusIsALikelyCauseOnlyAtTheSameMoment) {
  const auto verdict = [](Duration wait, int result) {
    GpuJob job({0, 1});
    job.log(1, "79, GPU has fallen off the bus.");
    job.pass(wait);
    job.fail(result);
    return job.finding().confidence;
  };
  EXPECT_EQ(verdict(0s, 719), Confidence::likely);
  EXPECT_EQ(verdict(30s, 719), Confidence::possible);
  EXPECT_EQ(verdict(0s, 710), Confidence::possible);
}

TEST(XidOwner, FaultsThatAKillCausesAreNotItsCause) {
  GpuJob job({0});
  job.kill(2, 1);
  job.pass(100ms);
  job.log_page_fault(0x7f00'0000'0000);
  EXPECT_EQ(job.verdict(), "none");
}

TEST(XidAdvice, WhatNvidiaSaysToIgnoreIsShownAndIsNoCause) {
  for (const std::string rest :
       {"63, Row Remapper", "92, High single-bit ECC error rate", "43, pid=1, name=job, Ch 8"}) {
    GpuJob job({0});
    job.log(0, rest);
    job.fail(710);
    EXPECT_EQ(job.verdict(), "none") << rest;
    EXPECT_THAT(job.shown(), ElementsAre(std::stoi(rest)));
    EXPECT_THAT(describe(job.timeline().xids().at(0)), HasSubstr("NVIDIA's advice is to ignore it."));
  }
}

TEST(XidAdvice, TheFixIsTheCatalogsAction) {
  const std::map<int, std::string> fixes{{32, "restart the job."}, {94, "restart the job."}, {62, "reset the GPU."},
                                         {109, "reset the GPU."},  {119, "reset the GPU."},  {79, "reboot the node."}};
  for (const auto& [code, fix] : fixes) {
    GpuJob job({0});
    job.log(0, fmt::format("{}, pid=1, name=job, text", code));
    job.fail(719);
    EXPECT_THAT(job.finding().advice, testing::EndsWith("NVIDIA's advice is to " + fix)) << code;
    EXPECT_THAT(job.finding().advice, Not(HasSubstr("drain"))) << code;
  }
}

TEST(XidAdvice, TheDriversLatestRecoveryActionIsAdded) {
  GpuJob job({0});
  for (const char* rest : {"119, Timeout after 6s", reset_required, reboot_required}) job.log(0, rest);
  job.fail(719);
  EXPECT_THAT(job.verdict(), HasSubstr("Xid 119"));
  EXPECT_THAT(job.finding().advice, HasSubstr("The driver itself asks you to reboot the node."));
}

TEST(XidAdvice, OnlyAFatalSwitchErrorIsAPossibleCause) {
  GpuJob job({0});
  job.log(
      parsed_xid("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error"));
  job.fail(719);
  EXPECT_EQ(job.verdict(), "none");
  job.log(parsed_xid("nvidia-nvswitch0: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"));
  EXPECT_EQ(job.verdict(), "possible: the GPU driver logged SXid 20034: a fatal error in an NVSwitch");
}

constexpr std::uint64_t weights = 0x7f00'1000'0000, weights_size = 64 << 20;

GpuJob job_with_weights() {
  GpuJob job({0});
  job.allocate(
      weights, weights_size,
      job.stack({{.function = "cudaMalloc", .module = "libcudart.so.13"},
                 {.function = "empty", .file = "/x/site-packages/torch/a.py", .line = 3, .kind = FrameKind::python},
                 {.function = "build", .file = "/job/model.py", .line = 40, .kind = FrameKind::python}}));
  return job;
}

std::string verdict_for_page(GpuJob job, std::uint64_t page) {
  job.log_page_fault(page);
  job.fail();
  return job.verdict();
}

TEST(XidAddress, IsPlacedBesideTheNearestAllocationWithItsLine) {
  EXPECT_EQ(verdict_for_page(job_with_weights(), weights + weights_size),
            "observed: the GPU wrote to an illegal address, less than 4 KiB past the end of 64 MiB allocated at build "
            "(model.py:40) (Xid 31)");
  EXPECT_THAT(verdict_for_page(job_with_weights(), weights + weights_size + (1 << 20)),
              HasSubstr("about 1 MiB past the end of 64 MiB"));
  EXPECT_THAT(verdict_for_page(job_with_weights(), weights - 4096),
              HasSubstr("at most 4 KiB before the start of 64 MiB"));
  EXPECT_THAT(verdict_for_page(job_with_weights(), 0), HasSubstr("null pointer"));
  EXPECT_THAT(verdict_for_page(job_with_weights(), weights + (1 << 30)), Not(HasSubstr("64 MiB")));
}

TEST(XidAddress, MemoryCountsAsFreedOnlyIfThatWasBeforeTheError) {
  GpuJob freed = job_with_weights();
  freed.release(weights);
  EXPECT_THAT(verdict_for_page(std::move(freed), weights + 8192),
              HasSubstr("about 8 KiB into 64 MiB allocated at build (model.py:40) and already freed by cuMemFree"));

  GpuJob cleaned_up = job_with_weights();
  cleaned_up.fail();
  cleaned_up.release(weights);
  cleaned_up.log_page_fault(weights + weights_size);
  EXPECT_THAT(cleaned_up.verdict(), HasSubstr("past the end of 64 MiB"));
}

TEST(XidAddress, AGapInTheRecordIsAdmitted) {
  for (const bool gap : {false, true}) {
    GpuJob job = job_with_weights();
    if (gap) job.add(1, 1, CudaRecorder{"uprobes", "it was asked for", "", {"calls before the trace were not seen"}});
    job.log_page_fault(weights + weights_size);
    job.fail();
    EXPECT_THAT(sentences_of(job.finding().evidence), testing::Contains(HasSubstr("were not seen")).Times(gap ? 1 : 0));
  }
}

TEST(XidAddress, ComesFromTheXid31ThatFollowsAnXid13) {
  GpuJob job = job_with_weights();
  job.log(0, std::string("13, ") + warp_exception);
  EXPECT_THAT(verdict_for_page(std::move(job), weights + weights_size), HasSubstr("past the end of 64 MiB"));
}

TEST(XidAddress, ItsAllocationIsUnwoundHoweverManyThereAre) {
  GpuJob job({0});
  constexpr std::uint64_t count = 400;
  for (std::uint64_t i = 1; i <= count; i++)
    job.allocate(weights + i * weights_size, weights_size, {StackId{i}, std::make_shared<RawStack>()});
  job.log_page_fault(weights + (count + 1) * weights_size);
  job.fail();
  EXPECT_EQ(std::ranges::count(stacks_to_unwind(job.timeline(), job.incidents()), StackId{count}, &StackRef::id), 1);
}

TEST(HardwareAlert, CoversEveryXidThatNeedsAnOperator) {
  const std::string rules = read_file(SOURCE_DIR "/dashboards/prometheus-rules.yaml").value();
  const std::size_t start = rules.find("xid=~\"") + 6;
  const std::regex alerts(rules.substr(start, rules.find('"', start) - start));
  for (int code = 0; code < 256; code++) {
    if (!is_gpu_wide(meaning_of({.code = code, .text = " Fatal "}).action)) continue;
    EXPECT_TRUE(std::regex_match(std::to_string(code), alerts)) << code;
  }
}

}  // namespace
}  // namespace tracegpu::test
