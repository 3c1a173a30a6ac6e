// Each rule on the least that makes it fire, and on a near miss. The rules on last words, limits and Xids have files of
// their own.
#include "diagnose/diagnose.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

using Found = std::vector<std::string>;

// Of the last incident, as "ID CONFIDENCE", with "symptom" after one that is.
Found verdicts(Scenario& job) {
  Found found;
  const std::vector<Incident> incidents = diagnose(job.timeline());
  for (const Finding& finding : incidents.back().findings)
    found.push_back(finding.id + " " + std::string(confidence_name(finding.confidence)) +
                    (finding.symptom ? " symptom" : ""));
  return found;
}

Frame in(const std::string& function, const std::string& module = "libjob.so") {
  return {.function = function, .module = module};
}
Frame in_libc(const std::string& function) { return in(function, "libc.so.6"); }
Frame in_interpreter(const std::string& function) {
  return {.function = function, .module = "python3", .kind = FrameKind::interpreter};
}
Frame python_line() { return {.function = "train", .file = "train.py", .line = 7, .kind = FrameKind::python}; }

Fault bad_access(std::uint64_t address, const std::string& access = "read", int code = SEGV_MAPERR) {
  return {.signal = SIGSEGV, .code = code, .address = Address{address}, .access = access};
}

Fault running(Fault fault, const std::string& code, const std::map<std::string, std::uint64_t>& registers,
              const std::string& before = "") {
  fault.code_bytes = code;
  fault.code_before = before;
  for (const auto& [name, value] : registers) fault.registers.push_back({name, Address{value}});
  return fault;
}

const Fault no_address{.signal = SIGSEGV, .code = SI_KERNEL};
const std::string load_rax = "488b00";           // mov rax, [rax]
const std::string store_rdi_rsi_8 = "488904f7";  // mov [rdi+rsi*8], rax
const std::string store_rdi_rsi = "880437";      // mov [rdi+rsi], al

// Process 1 dies of the fault. `beside` is the stack of a second thread that is running, if there is one.
Found crash(Scenario job, Fault fault, const std::vector<Frame>& frames = {in("step")},
            std::optional<PythonState> python = {}, const std::vector<Frame>& beside = {}) {
  const StackId id{1000};
  job.add(0, 0, StackUnwound{id, {frames, "", python}});
  fault.snapshot.stack = {id};
  if (!beside.empty()) job.start_thread(1, 2);
  job.fault(1, 1, fault);
  if (!beside.empty())
    job.add(1, 2, ThreadSeen{"other", {.time = job.now(), .state = "running", .stack = job.stack(beside)}});
  job.end(1, fault.signal);
  return verdicts(job);
}

// An array of 1 MiB at 0x10000000, and 4 MiB that were freed at 0x10200000.
Scenario array_beside_a_hole() {
  Scenario job;
  job.map(1, range(0x10000000, 0x10100000));
  job.map(1, range(0x10200000, 0x10600000));
  job.add(1, 1, Unmapped{range(0x10200000, 0x10600000)});
  return job;
}

TEST(Rule, OutOfBoundsNeedsASoundPointer) {
  const Fault fault = bad_access(0x10400000, "write");
  EXPECT_THAT(crash(array_beside_a_hole(), running(fault, store_rdi_rsi_8, {{"rdi", 0x10000000}, {"rsi", 0x80000}})),
              ElementsAre("out-of-bounds likely"));
  EXPECT_THAT(crash(array_beside_a_hole(), running(fault, store_rdi_rsi_8, {{"rdi", 0x10200000}, {"rsi", 0x40000}})),
              ElementsAre("use-after-unmap observed"));
}

TEST(Rule, OutOfBoundsFindsTheTermsInTheInstructionsBefore) {
  const std::map<std::string, std::uint64_t> registers{{"rax", 0x10400000}, {"rdi", 0x10000000}};
  // lea rax, [rdi+rax*8]; and shl rax, 3 with add rax, rdi.
  for (const std::string before : {"488d04c7", "48c1e0034801f8"})
    EXPECT_THAT(crash(array_beside_a_hole(), running(bad_access(0x10400000), load_rax, registers, before)),
                ElementsAre("out-of-bounds likely"));
  // After a call, the registers say nothing of what came before it.
  EXPECT_THAT(crash(array_beside_a_hole(), running(bad_access(0x10400000), load_rax, registers, "488d04c7ffd3")),
              ElementsAre("use-after-unmap likely"));
}

TEST(Rule, DistanceBetweenTwoArraysIsNoSureIndex) {
  EXPECT_THAT(crash(array_beside_a_hole(),
                    running(bad_access(0x10400000, "write"), store_rdi_rsi, {{"rdi", 0x10000000}, {"rsi", 0x400000}})),
              ElementsAre("out-of-bounds possible", "use-after-unmap possible"));
}

TEST(Rule, RangeThatWasFreedDaysAgoIsOnlyALead) {
  Scenario job = array_beside_a_hole();
  job.pass(72h);
  EXPECT_THAT(crash(job, bad_access(0x10200010)), ElementsAre("use-after-unmap possible"));
}

TEST(Rule, OverrunIntoALibraryIsNoWriteToAConstant) {
  Scenario job;
  job.map(1, range(0x10000000, 0x10100000));
  job.add(1, 1, Mapping{range(0x10100000, 0x10200000), "r--p", "/lib/libz.so.1"});
  const auto store_at = [&](std::uint64_t address) {
    return crash(job, running(bad_access(address, "write", SEGV_ACCERR), "488907", {{"rdi", address}}));
  };
  EXPECT_THAT(store_at(0x10100000), ElementsAre("out-of-bounds likely"));
  EXPECT_THAT(store_at(0x10100400), ElementsAre("no-access-mapping observed symptom"));
}

TEST(Rule, TruncatedPointerNeedsAMappingWithThatLowerHalf) {
  Scenario job;
  job.map(1, range(0x7f0090000000, 0x7f0090100000));
  EXPECT_THAT(crash(job, bad_access(0xffffffff90000010)), ElementsAre("truncated-pointer likely"));
  EXPECT_THAT(crash(job, bad_access(0xffffffffa0000010)), IsEmpty());
}

TEST(Rule, CorruptPointerHoldsSomethingKnown) {
  for (const std::uint64_t value : {0x746e696f706b6863UL, 0xddddddddddddddddUL, 0x3ff8000000000000UL})
    EXPECT_THAT(crash({}, running(no_address, load_rax, {{"rax", value}})), ElementsAre("corrupt-pointer likely"));
  EXPECT_THAT(crash({}, running(no_address, load_rax, {{"rax", 0x8102030405060708}})), IsEmpty());
}

TEST(Rule, MisalignedAccessNeedsMemoryThatIsThere) {
  const std::string movaps = "0f2800";
  EXPECT_THAT(crash(array_beside_a_hole(), running(no_address, movaps, {{"rax", 0x10000004}})),
              ElementsAre("misaligned-access observed"));
  EXPECT_THAT(crash(array_beside_a_hole(), running(no_address, movaps, {{"rax", 0x50000004}})), IsEmpty());
}

TEST(Rule, DivisionGoesByItsDivisor) {
  const Fault trap{.signal = SIGFPE, .code = FPE_INTDIV};
  const std::string idiv_ecx = "f7f9";
  EXPECT_THAT(crash({}, running(trap, idiv_ecx, {{"rcx", 0x100000000}})), ElementsAre("division-by-zero observed"));
  EXPECT_THAT(crash({}, running(trap, idiv_ecx, {{"rcx", 0xffffffff}})), ElementsAre("division-overflow observed"));
  EXPECT_THAT(crash({}, trap), ElementsAre("division-by-zero likely"));
  EXPECT_THAT(crash({}, {.signal = SIGFPE, .code = FPE_FLTINV}), ElementsAre("floating-point-trap observed"));
}

Scenario python_job() {
  Scenario job;
  job.add(1, 1, Interpreter{"3.12"});
  job.add(1, 1, Mapping{range(0x20000000, 0x20001000), "r-xp", "/venv/site-packages/ops.so"});
  return job;
}

TEST(Rule, PythonWithoutGilNeedsACallFromAnExtension) {
  const std::vector from_extension{in_interpreter("PyList_New"), in("fetch"), python_line()};
  EXPECT_THAT(crash(python_job(), bad_access(16), from_extension, PythonState{}),
              ElementsAre("python-without-gil likely"));
  EXPECT_THAT(crash(python_job(), bad_access(16), from_extension, PythonState{.holds_gil = true}),
              ElementsAre("null-pointer observed symptom"));
  EXPECT_THAT(crash(python_job(), bad_access(16), from_extension),
              ElementsAre("python-without-gil possible", "null-pointer observed symptom"));
  EXPECT_THAT(
      crash(python_job(), bad_access(16), {in_libc("read"), in_interpreter("_Py_read"), python_line()}, PythonState{}),
      ElementsAre("null-pointer observed symptom"));
}

TEST(Rule, PythonObjectCorruptNeedsTheInterpreterAloneAndAnExtension) {
  const PythonState collecting{.holds_gil = true, .collecting = true};
  const std::vector frames{in_interpreter("visit_decref"), python_line()};
  EXPECT_THAT(crash(python_job(), no_address, frames, collecting), ElementsAre("python-object-corrupt likely"));
  EXPECT_THAT(crash(python_job(), no_address, {in("traverse"), frames[0], frames[1]}, collecting), IsEmpty());
  Scenario pure;
  pure.add(1, 1, Interpreter{"3.12"});
  EXPECT_THAT(crash(pure, no_address, frames, collecting), IsEmpty());
}

TEST(Rule, CallbackCollectedNeedsNoPythonCodeToHaveRun) {
  std::vector frames{in_interpreter("PyObject_Call"), in("", "_ctypes.so"), in("", "libffi.so.8"), in("notify"),
                     python_line()};
  EXPECT_THAT(crash(python_job(), no_address, frames, PythonState{.holds_gil = true}),
              ElementsAre("callback-collected likely"));
  frames.insert(frames.begin(), {in("step"), python_line()});
  EXPECT_THAT(crash(python_job(), no_address, frames, PythonState{.holds_gil = true}), IsEmpty());
}

TEST(Rule, NotThreadSafeNeedsAWriterBeside) {
  const std::vector reading{in("H5Dread"), in("load")};
  EXPECT_THAT(crash({}, no_address, reading, {}, {in("H5Fclose"), in("save")}), ElementsAre("not-thread-safe likely"));
  EXPECT_THAT(crash({}, no_address, reading, {}, {in("save")}), IsEmpty());
  EXPECT_THAT(crash({}, no_address, reading, {}, {in("H5TS_mutex_lock"), in("H5Fclose"), in("save")}), IsEmpty());
}

TEST(Rule, CrashAtExitIsOfTheThreadInExitOrOfAnother) {
  const std::vector exiting{in("flush_log"), in_libc("__run_exit_handlers"), in_libc("exit")};
  EXPECT_THAT(crash({}, no_address, exiting), ElementsAre("crash-in-exit-handler likely"));
  EXPECT_THAT(crash({}, no_address, {in("step")}, {}, exiting), ElementsAre("crash-at-shutdown likely"));
  EXPECT_THAT(crash({}, no_address, {in("flush_log"), in_libc("__libc_start_main")}), IsEmpty());
}

TEST(Rule, CrashInAllocatorIsNotEveryCrashInLibc) {
  EXPECT_THAT(crash({}, no_address, {in_libc("_int_malloc"), in_libc("malloc"), in("step")}),
              ElementsAre("crash-in-allocator likely"));
  EXPECT_THAT(crash({}, no_address, {in_libc("freeaddrinfo"), in("step")}), IsEmpty());
}

TEST(Rule, LibraryClashNeedsACrossingOrTwoCopies) {
  std::vector frames{in("codec::open", "liba.so"), in("decode", "libb.so")};
  EXPECT_THAT(crash({}, no_address, frames), IsEmpty());
  frames[0].string_abi = "libc++";
  frames[1].string_abi = "_GLIBCXX_USE_CXX11_ABI=1";
  EXPECT_THAT(crash({}, no_address, frames), ElementsAre("library-clash possible"));
  frames[0].also_defined_by_caller = true;
  EXPECT_THAT(crash({}, no_address, frames), ElementsAre("library-clash likely"));

  Scenario job;
  job.add(1, 1, Mapping{range(0x20000000, 0x20001000), "r-xp", "/a/libgomp-1a2b.so.1"});
  EXPECT_THAT(crash(job, no_address, {in("barrier", "libgomp-1a2b.so.1")}), IsEmpty());
  job.add(1, 1, Mapping{range(0x30000000, 0x30001000), "r-xp", "/b/libiomp5.so"});
  EXPECT_THAT(crash(job, no_address, {in("barrier", "libgomp-1a2b.so.1")}), ElementsAre("library-clash possible"));
}

TEST(Rule, ConcurrentAccessIsLikelyOnlyInAContainersLinks) {
  const auto beside_a_sibling = [](const std::string& innermost) {
    return crash({}, no_address, {in(innermost), in("step")}, {}, {in("step")});
  };
  EXPECT_THAT(beside_a_sibling("std::_Hashtable<int>::find"), ElementsAre("concurrent-access likely"));
  EXPECT_THAT(beside_a_sibling("std::vector<int>::operator[]"), ElementsAre("concurrent-access possible"));
  Scenario job;
  job.send(1, 1, SIGABRT);
  EXPECT_THAT(crash(job, {.signal = SIGABRT, .code = SI_USER},
                    {in_libc("abort"), in("std::terminate", "libstdc++.so.6"), in("step")}, {}, {in("step")}),
              Not(testing::Contains(HasSubstr("concurrent-access"))));
}

TEST(Rule, StackOverflowNeedsTheStackPointerThereToo) {
  Scenario job;
  job.add(1, 1, Mapping{range(0x7ff000000000, 0x7ff000800000), "rw-p", "[stack]"});
  Fault fault = bad_access(0x7feffffffff8, "write");
  fault.snapshot.sp = Address{0x7ff000000000};
  EXPECT_THAT(crash(job, fault), ElementsAre("stack-overflow observed"));
  fault.snapshot.sp = Address{0x7ff000700000};
  EXPECT_THAT(crash(job, fault), IsEmpty());
}

TEST(Rule, CodeUnloadedNeedsCodeToHaveBeenThere) {
  for (const std::string protection : {"r-xp", "rw-p"}) {
    Scenario job;
    job.add(1, 1, Mapping{range(0x20000000, 0x20001000), protection, "/lib/libplugin.so"});
    job.add(1, 1, Unmapped{range(0x20000000, 0x20001000)});
    EXPECT_THAT(crash(job, bad_access(0x20000100, "fetch")),
                ElementsAre(protection == "r-xp" ? "code-unloaded observed" : "use-after-unmap observed"));
  }
}

TEST(Rule, IllegalInstructionIsOneThatTheCpuRefused) {
  EXPECT_THAT(crash({}, running({.signal = SIGILL, .code = ILL_ILLOPN}, "0f0b", {})),
              ElementsAre("illegal-instruction observed"));
  EXPECT_THAT(crash({}, {.signal = SIGILL, .code = SI_USER}), IsEmpty());
}

TEST(Rule, BusErrorInAFileGoesByItsSizeAndItsFilesystem) {
  const auto touching = [](FileAtFault file) {
    Scenario job;
    const Mapping mapping{range(0x20000000, 0x20100000), "rw-s", "/dev/shm/batch", 0, 5};
    job.add(1, 1, mapping);
    job.pass(1s);
    file.modified_ns = job.now().time_since_epoch().count();
    job.add(1, 1, FaultMapping{Address{0x20080000}, mapping, file});
    return crash(job, {.signal = SIGBUS, .code = BUS_ADRERR, .address = Address{0x20080000}, .access = "write"});
  };
  EXPECT_THAT(touching({.size = 1 << 20, .filesystem_size = 64 << 20, .filesystem_used = 64 << 20}),
              ElementsAre("filesystem-full observed"));
  EXPECT_THAT(touching({.size = 1 << 20, .filesystem_size = 64 << 20, .filesystem_used = 1 << 20}), IsEmpty());
  EXPECT_THAT(touching({.size = 4096, .filesystem_size = 64 << 20, .filesystem_used = 64 << 20}),
              ElementsAre("mapped-file-changed likely"));
}

TEST(Rule, FdLimitNeedsAFullTable) {
  for (const std::uint32_t open : {64, 40}) {
    Scenario job;
    job.add(1, 1, DescriptorTable{.limit = 64, .open = open});
    EXPECT_EQ(crash(job, bad_access(8)).at(0), open == 64 ? "fd-limit likely" : "null-pointer observed symptom");
  }
}

TEST(Rule, ThreadLostInForkGoesByTheMutexsOwner) {
  const auto waiting_for = [](int owner) {
    Scenario job;
    job.start_thread(1, 5);
    job.fork(1, 2);
    job.send(1, 2, SIGKILL);
    const Syscall wait{"futex", {Address{0x5000}, Address{128}, Address{2}, Address{}}};
    job.add(2, 2,
            ThreadSeen{"child", {.time = job.now(), .state = "sleeping", .syscall = wait, .mutex_owner = Tid{owner}}});
    job.end(2, SIGKILL);
    job.end(1, 1 << 8);
    return verdicts(job);
  };
  EXPECT_THAT(waiting_for(5), ElementsAre("thread-lost-in-fork observed", "killed observed symptom"));
  EXPECT_THAT(waiting_for(0), ElementsAre("thread-lost-in-fork possible", "killed observed symptom"));
  EXPECT_THAT(waiting_for(2), ElementsAre("killed observed symptom"));
}

TEST(Rule, LoaderFailedNeedsTheLoaderItselfToHaveExited) {
  const auto exit_from = [](const std::vector<Frame>& frames) {
    Scenario job;
    job.fork(1, 2);
    job.add(2, 2, Executed{.program = {.rank = 0}});
    job.add(2, 2,
            ThreadSeen{"job", {.time = job.now(), .syscall = {{.name = "exit_group"}}, .stack = job.stack(frames)}});
    job.end(2, 127 << 8);
    return verdicts(job);
  };
  const Frame loader = in("", "/lib64/ld-linux-x86-64.so.2");
  EXPECT_THAT(exit_from({loader, in("step")}), ElementsAre("loader-failed observed"));
  // A library's constructor runs under the loader.
  EXPECT_THAT(exit_from({in_libc("_exit"), in("check_driver"), loader}), ElementsAre("failed-exit observed symptom"));
}

TEST(Rule, KilledTellsAThreadsEndFromItsProcesss) {
  const auto by_the_end_of = [](const std::string& syscall) {
    Scenario job;
    job.fork(1, 2);
    job.add(2, 2,
            Signal{.number = SIGKILL,
                   .context = Actor{Pid{1}, Tid{5}, "parent"},
                   .context_exiting = true,
                   .context_syscall = syscall});
    job.end(2, SIGKILL);
    job.end(1, 1 << 8);
    return diagnose(job.timeline()).at(0).findings.at(0).summary;
  };
  EXPECT_THAT(by_the_end_of("exit"), HasSubstr("the thread that forked it ended"));
  EXPECT_THAT(by_the_end_of("exit_group"), HasSubstr("when parent (pid 1) exited"));
}

TEST(Rule, KilledGivesTheSendersCommandAndTheVictimsSize) {
  Scenario job;
  job.add(1, 1,
          Signal{.number = SIGKILL,
                 .context = Actor{Pid{9}, Tid{9}, "earlyoom"},
                 .context_command = {"earlyoom", "-m", "5"},
                 .target_resident = 3 << 20});
  job.end(1, SIGKILL);
  EXPECT_THAT(sentences_of(diagnose(job.timeline()).at(0).findings.at(0).evidence),
              ElementsAre(HasSubstr("earlyoom -m 5"), HasSubstr("MiB")));
}

TEST(Rule, OomKillTakesThePlaceOfKilled) {
  Scenario job;
  job.add(1, 1, Signal{.number = SIGKILL, .code = SI_KERNEL, .context = Actor{Pid{7}, Tid{7}, "grower"}});
  Scenario without = job;
  job.add(1, 1, OomKill{.allocator = {Pid{7}, Tid{7}, "grower"}, .cgroup_limit = 1 << 30});
  for (Scenario* each : {&job, &without}) each->end(1, SIGKILL);
  EXPECT_THAT(verdicts(job), ElementsAre("oom-kill observed"));
  EXPECT_THAT(verdicts(without), ElementsAre("killed observed symptom"));
}

void call_cuda(Scenario& job, int pid, CudaCall call) {
  call.progress = CudaProgress::returned;
  call.tid = Tid{pid};
  call.began = job.now();
  call.ended = job.now();
  call.result = call.result.value_or(0);
  job.add(pid, pid, call);
}

Scenario using_cuda() {
  Scenario job;
  job.add(1, 1, CudaRecorder{"cupti", "a test"});
  call_cuda(job, 1, {.name = "cuInit", .verb = CudaVerb::initialize});
  return job;
}

TEST(Rule, DevicePointerOnHostNeedsARecordedAllocation) {
  Scenario job = using_cuda();
  call_cuda(job, 1,
            {.name = "cuMemAlloc",
             .verb = CudaVerb::make,
             .kind = CudaKind::device_memory,
             .object = Address{0x7000000000},
             .address = Address{0x7000000000},
             .size = 4096});
  EXPECT_THAT(crash(job, bad_access(0x7000000010)), ElementsAre("device-pointer-on-host observed"));
  EXPECT_THAT(crash(job, bad_access(0x7000100010)), IsEmpty());
}

TEST(Rule, CudaStaleHandleNeedsAUseAfterTheDestruction) {
  const Address stream{0xabcd00};
  Scenario job = using_cuda();
  call_cuda(job, 1, {.name = "cuStreamCreate", .verb = CudaVerb::make, .kind = CudaKind::stream, .stream = stream});
  call_cuda(job, 1, {.name = "cuStreamDestroy", .verb = CudaVerb::destroy, .kind = CudaKind::stream, .stream = stream});
  EXPECT_THAT(crash(job, no_address), IsEmpty());
  call_cuda(job, 1,
            {.name = "cuStreamSynchronize",
             .verb = CudaVerb::synchronize,
             .kind = CudaKind::stream,
             .result = 400,
             .stream = stream});
  EXPECT_THAT(crash(job, no_address), ElementsAre("cuda-stale-handle likely"));
}

TEST(Rule, CudaAfterForkNeedsTheChildToHaveCalledIt) {
  Scenario job = using_cuda();
  job.fork(1, 2);
  Scenario innocent = job;
  call_cuda(job, 2, {.name = "cuMemAlloc", .verb = CudaVerb::make, .kind = CudaKind::device_memory, .result = 3});
  for (Scenario* each : {&job, &innocent}) each->segfault(2);
  EXPECT_EQ(verdicts(job).at(0), "cuda-after-fork likely");
  EXPECT_THAT(verdicts(innocent), ElementsAre("null-pointer observed symptom"));
}

}  // namespace
}  // namespace tracegpu::test
