// The choice of last words, the known failures, and the rules that rest on them and on limits.
#include "base/error.h"
#include "capture/last_words/decoder.h"
#include "capture/last_words/type_name.h"
#include "diagnose/diagnose.h"
#include "diagnose/known_failures.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

// Each function is "name" or "name@module".
std::vector<Frame> aborting_under(const std::vector<std::string>& functions) {
  std::vector<Frame> frames{{.function = "raise", .module = "libc.so.6"}, {.function = "abort", .module = "libc.so.6"}};
  for (const std::string& function : functions) {
    const std::size_t at = function.find('@');
    frames.push_back(
        {.function = function.substr(0, at), .module = at == function.npos ? "app" : function.substr(at + 1)});
  }
  return frames;
}

const std::vector<std::string> uncaught = {"std::terminate@libstdc++.so.6", "__cxa_throw@libstdc++.so.6", "load"};

struct Abort {
  AbortTexts texts;
  std::vector<std::string> functions;
  std::optional<Limits> limits;
  std::string site;

  struct Diagnosis {
    std::vector<std::string> ids;  // each with its confidence
    std::string leading;
    std::string signature;
  };

  Diagnosis diagnosed() {
    Scenario job;
    const StackRef stack = job.stack(aborting_under(functions));
    job.send(1, 1, SIGABRT);
    texts.time = job.now();
    texts.tid = Tid{1};
    texts.signal = SIGABRT;
    if (limits && limits->request) limits->request->time += job.now().time_since_epoch();
    job.add(1, 1, texts);
    job.fault(1, 1, {.signal = SIGABRT, .code = SI_USER, .snapshot = {.moment = Moment::fault, .stack = stack}});
    if (limits) job.add(1, 1, *limits);
    job.end(1, SIGABRT);
    use_site_knowledge(parse_knowledge(site, "site.toml"));
    const Incident incident = diagnose(job.timeline()).at(0);
    use_site_knowledge({});
    Diagnosis diagnosis{.signature = incident.signature};
    for (const Finding& finding : incident.findings) {
      diagnosis.ids.push_back(finding.id + " " + std::string(confidence_name(finding.confidence)));
      if (!diagnosis.leading.empty()) continue;
      diagnosis.leading = finding.summary;
      for (const Evidence& evidence : finding.evidence) diagnosis.leading += " " + evidence.text;
    }
    return diagnosis;
  }
};

Abort throwing(const std::string& type, const std::string& text = "") {
  return {{.exception_type = type, .exception_text = text}, uncaught};
}

TEST(KnownFailures, BuiltInRowsNameRealMessages) {
  const std::vector<std::pair<Abort, std::string>> cases = {
      {throwing("c10::DistBackendError",
                "[Rank 1] Process group watchdog thread terminated with exception: CUDA "
                "error: uncorrectable ECC error encountered"),
       "gpu-ecc-error observed"},
      {throwing("gloo::IoException",
                "[unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete"),
       "collective-timeout observed"},
      {throwing("gloo::EnforceNotMet", "[enforce fail at pair.cc:446] op.preamble.length <= op.nbytes. 8 vs 4"),
       "collective-mismatch likely"},
      {throwing("std::bad_array_new_length"), "bad-array-length observed"},
      {throwing("std::length_error", "vector::reserve"), "bad-container-size observed"},
      {throwing("std::bad_alloc"), "allocation-failed observed"},
      {{{.libc_message = "*** buffer overflow detected ***: terminated"}, {"__chk_fail@libc.so.6"}},
       "buffer-overflow observed"},
      {{{.libc_message = "FATAL: exception not rethrown"}, {"__libc_fatal@libc.so.6"}}, "forced-unwind observed"},
      {{{}, {"std::terminate@libstdc++.so.6", "pthread_exit@libc.so.6", "PyThread_exit_thread@python3"}},
       "thread-ended-by-python-exit likely"},
      {{{.printed = "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."},
        {"__kmp_abort_process@libiomp5.so"}},
       "openmp-duplicate-runtime likely"},
      {{{.nearby = {"index out of bounds: the len is 3 but the index is 7"}}, {"rust_panic", "lookup"}},
       "index-out-of-range likely"},
      {{{}, {"_RNvNtCs1_3std5alloc8rust_oom", "main"}}, "allocation-failed observed"},
      {{{}, {"H5check_version@libhdf5.so.103"}}, "hdf5-version-mismatch likely"},
  };
  for (auto [failure, expected] : cases) EXPECT_THAT(failure.diagnosed().ids, ElementsAre(expected));
}

TEST(KnownFailures, EachLibrarysWordsForAFullGpuAreOneFinding) {
  for (const char* words :
       {"CUDA out of memory. Tried to allocate 20.00 GiB.",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8.00GiB.",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8.00GiB with allocator GPU_0_bfc on device 0.",
        "OOM when allocating tensor with shape[32,64] and type float on /device:GPU:0 by allocator GPU_0_bfc",
        "Out of memory allocating 4,000,000 bytes (allocated so far: 512 bytes).", "Triton Error [CUDA]: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "ncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nCuda failure 2 'out of memory'",
        "ncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nFailed to CUDA calloc 536870912 bytes"})
    EXPECT_THAT(throwing("Error", words).diagnosed().ids, ElementsAre(testing::StartsWith("gpu-out-of-memory ")))
        << words;
  // These are about the host's memory.
  for (const char* words : {"RESOURCE_EXHAUSTED: Out of memory allocating 4000000 bytes.",
                            "RESOURCE_EXHAUSTED: Out of host memory while trying to allocate 8.00GiB.",
                            "OOM when allocating tensor with shape[32,64] and type float on "
                            "/job:localhost/replica:0/task:0/device:CPU:0 by allocator gpu_host_bfc"})
    EXPECT_THAT(throwing("Error", words).diagnosed().ids, testing::Each(testing::Not(HasSubstr("gpu")))) << words;
}

TEST(KnownFailures, TextThatMayBeOldIsOnlyALeadUnlessTheFramesAgree) {
  Abort stale{{.printed = "license server is unreachable"}, {"give_up"}};
  stale.site = "[[failure]]\nid = 'license'\ntext = 'license server'\ncause = 'no license'\nfix = 'wait'\n";
  EXPECT_THAT(stale.diagnosed().ids, ElementsAre("last-words observed", "license possible"));
  stale.site += "frames = 'libsolver'\nconfidence = 'observed'\n";
  EXPECT_THAT(stale.diagnosed().ids, ElementsAre("last-words observed"));
  stale.functions = {"check_out@libsolver.so"};
  EXPECT_THAT(stale.diagnosed().ids, ElementsAre("license likely"));
}

TEST(KnownFailures, SiteRowComesBeforeABuiltInOne) {
  Abort failure = throwing("std::bad_alloc");
  failure.site = "[[failure]]\nid = 'big-shard'\nexception = 'bad_alloc'\nframes = 'load'\ncause = 'c'\nfix = 'f'\n";
  EXPECT_THAT(failure.diagnosed().ids, ElementsAre("big-shard likely"));
}

TEST(KnownFailures, MistakeIsRefusedWithItsLine) {
  const std::string row = "[[failure]]\nid = 'a'\ncause = 'b'\nfix = 'c'\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {row, "site.toml:1: this failure would match every abort"},
      {row + "text = ''\n", "site.toml:5: text: expected some text"},
      {row + "text = ['x', '*']\n", "site.toml:5: text: expected some text"},
      {row + "text = no quotes\n", "site.toml:5: this is not TOML"},
      {row + "text = 'x'\nconfidence = 'sure'\n", "site.toml:6: confidence: expected one of"},
      {row + "text = 'x'\nsymptom = 'yes'\n", "site.toml:6: symptom: expected true or false"},
      {"\n[[failure]]\nid = 'a'\ntext = 'x'\n", "site.toml:2: this failure has no cause"},
      {"[[failure]]\nid = 'Two words'\n", "site.toml:2: id: expected"},
      {"[failure]\nid = 'a'\n", "site.toml:1: unexpected \"failure\": each row starts with [[failure]]"},
  };
  for (const auto& [text, refusal] : cases) {
    const std::string& file = text;
    EXPECT_THAT([&] { parse_knowledge(file, "site.toml"); }, testing::ThrowsMessage<Error>(HasSubstr(refusal)));
  }
  EXPECT_EQ(parse_knowledge("\xef\xbb\xbf" + row + "text = 'x'\r\n", "site.toml").failures.at(0).text.at(0), "x");
}

TEST(KnownFailures, PatternMatchesItsPartsInOrder) {
  EXPECT_TRUE(matches_pattern("[rank 3] shard 12 has no index", "[rank *] shard"));
  EXPECT_FALSE(matches_pattern("has no index: shard 12", "shard * index"));
}

TEST(LastWordsRule, UnknownExceptionIsShownWithItsThrower) {
  const auto found = throwing("store::Error", "no index").diagnosed();
  EXPECT_THAT(found.ids, ElementsAre("last-words observed"));
  EXPECT_EQ(found.leading, "nothing caught store::Error: \"no index\" It was thrown in load (app).");
}

TEST(LastWordsRule, GlibcMessageOfAnEarlierAbortIsIgnored) {
  EXPECT_THAT((Abort{{.libc_message = "free(): invalid size"}, {"give_up"}}.diagnosed().ids), IsEmpty());
}

TEST(LastWordsRule, SignatureKeepsTheWordsAndDropsWhatVaries) {
  const auto signature = [](const std::string& text) { return throwing("E", text).diagnosed().signature; };
  EXPECT_EQ(signature("cannot open /data/a at step 5"), signature("cannot open /data/b at step 71\nmore"));
  EXPECT_NE(signature("cannot open /data/a"), signature("cannot parse /data/a"));
  EXPECT_EQ((Abort{{.printed = "loading the next shard"}, {"f"}}.diagnosed().signature),
            (Abort{{}, {"f"}}.diagnosed().signature));
}

TEST(HeapCorruption, SaysThatTheDamageCameEarlier) {
  for (const char* message : {"corrupted size vs. prev_size", "malloc(): corrupted top size",
                              "app: malloc.c:2379: sysmalloc: Assertion `old_top == initial_top (av)' failed."}) {
    const auto found = Abort{{.libc_message = message}, {"__assert_fail@libc.so.6", "release"}}.diagnosed();
    EXPECT_THAT(found.ids, ElementsAre("heap-corruption observed"));
    EXPECT_THAT(found.leading, testing::AllOf(HasSubstr(message), HasSubstr("earlier"), HasSubstr("release")));
  }
}

Abort refused_memory(std::uint64_t size, Duration ago, const std::string& type = "std::bad_alloc") {
  Abort failure = throwing(type);
  failure.limits = {
      {{"RLIMIT_AS", 1 << 30, 1 << 20}}, 1, 1ULL << 36, MemoryRequest{Time{-ago}, Tid{1}, size, "RLIMIT_AS"}};
  return failure;
}

TEST(LimitReached, RefusalIsBlamedOnlyIfItWasRecentSensibleAndFatal) {
  EXPECT_THAT(refused_memory(1ULL << 31, 1ms).diagnosed().ids, ElementsAre("limit-reached observed"));
  EXPECT_THAT(refused_memory(1ULL << 31, 20s).diagnosed().ids, ElementsAre("allocation-failed observed"));
  EXPECT_THAT(refused_memory(1ULL << 40, 1ms).diagnosed().ids, ElementsAre("allocation-failed observed"));
  EXPECT_THAT(refused_memory(1ULL << 31, 1ms, "store::Error").diagnosed().ids,
              ElementsAre("last-words observed", "limit-reached possible"));
}

TEST(LimitReached, LimitOnThreadsMustBeReachedAndWanted) {
  const auto with_threads = [](Abort failure, std::uint64_t used) {
    failure.limits = {{{"pids.max", 64, used, "job"}, {"memory.max", 100, 100, "job"}}, 10};
    return failure.diagnosed();
  };
  Abort start = throwing("std::system_error", "Resource temporarily unavailable");
  start.functions.emplace_back("std::thread::_M_start_thread@libstdc++.so.6");
  EXPECT_THAT(with_threads(start, 64).ids, ElementsAre("limit-reached observed"));
  EXPECT_THAT(with_threads(start, 64).leading, HasSubstr("10 were its own, and 54 were other processes'"));
  EXPECT_THAT(with_threads(start, 63).ids, ElementsAre("limit-reached likely"));
  EXPECT_THAT(with_threads(start, 20).ids, ElementsAre("thread-start-failed observed"));
  EXPECT_THAT(with_threads(throwing("std::bad_alloc"), 64).ids, ElementsAre("allocation-failed observed"));
}

TEST(LastWordsDecoding, TypeNamesReadAsInTheSource) {
  EXPECT_EQ(type_name("St9bad_alloc"), "std::bad_alloc");
  EXPECT_EQ(type_name("N3c1016DistBackendErrorE"), "c10::DistBackendError");
  EXPECT_EQ(type_name("NSt8ios_base7failureB5cxx11E"), "std::ios_base::failure");
  EXPECT_EQ(type_name("N5boost10wrapexceptISt13runtime_errorEE"), "boost::wrapexcept<...>");
  EXPECT_EQ(type_name("PKc"), "const char*");
  EXPECT_EQ(type_name("N99999999999shortE"), "N99999999999shortE");
}

TEST(LastWordsDecoding, OnlySentencesInsideTheWindowAreKept) {
  MemoryCopy page{Address{0x1000}, std::string(4096, '\0')};
  const auto put = [&](std::size_t at, std::string_view text) { page.bytes.replace(at, text.size(), text); };
  put(0x203, "/usr/lib/libsolver.so");
  put(0x403, "the solver failed with password=hunter2");
  put(0xf03, "NOTE=this is the environment");
  std::vector<Address> unread;
  const AbortTexts texts =
      LastWordsDecoder().complete({.signal = SIGABRT, .sp = 0x1100, .start = 0x800, .end = 0x1e00}, {page}, unread);
  EXPECT_THAT(texts.nearby, ElementsAre("the solver failed with password=***"));
}

}  // namespace
}  // namespace tracegpu::test
