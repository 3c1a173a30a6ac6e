// What differs on arm64. scripts/test-arm64 runs these in guests, with and without pointer authentication.
#include <sys/auxv.h>

#include "cuda_harness.h"

namespace tracegpu::test {
namespace {

using Arm64 = EndToEnd;

TEST_F(Arm64, LeafsCallerIsInTheLinkRegisterAndTheRestAreSigned) {
  const Traced traced = trace({program("arm64_faults"), "leaf"});
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"leaf", "middle", "main", "_start"}));
  EXPECT_THAT(traced.err, says("Fault: read of 0x0"));
  EXPECT_THAT(traced.err, says("The instruction is `ldr w0, [x0]`."));
  EXPECT_THAT(run({"zstdcat", "trace.tgpu"}).out, HasSubstr("\"page_size\":" + std::to_string(getpagesize())));
}

TEST_F(Arm64, FaultInAPrologueIsUnwound) {
  const Traced traced = trace(shell("ulimit -s 256; exec " + program("arm64_faults") + " prologue"));
  expect_cause(traced, "stack-overflow");
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"deeper", "deeper", "deeper"}));
}

TEST_F(Arm64, TagIsNoPartOfAnAddress) {
  const Traced traced = trace({program("arm64_faults"), "tagged"});
  expect_cause(traced, "use-after-unmap");
  EXPECT_THAT(traced.err, says("Fault: write to 0x"));
  EXPECT_THAT(traced.err, says(std::to_string(getpagesize() >> 10) + " KiB"));
}

TEST_F(Arm64, IndexIsReadFromTheInstruction) {
  const Traced traced = trace({program("arm64_faults"), "index"});
  expect_cause(traced, "out-of-bounds");
  EXPECT_THAT(traced.err, says("plus 8 times " + std::to_string(getpagesize() / 8 + 2)));
}

TEST_F(Arm64, OverwrittenReturnAddressIsKnownWhetherOrNotItWasSigned) {
  EXPECT_THAT(trace({program("arm64_faults"), "smashed"}).err, says("a return address had been overwritten"));
}

TEST_F(Arm64, EachRefusalOfTheCpuHasItsCause) {
  EXPECT_THAT(trace({program("arm64_faults"), "trap"}).err, says("it reached a trap"));
  expect_cause(trace({program("arm64_faults"), "atomic"}), "misaligned-access");
  const Traced vectors = trace({program("arm64_faults"), "sve"});
  constexpr unsigned long has_sve = 1 << 22;
  EXPECT_EQ(vectors.status == 0, (getauxval(AT_HWCAP) & has_sve) != 0);
  if (vectors.status == 0) return;
  EXPECT_THAT(vectors.err, says("it ran an instruction that needs sve, which this CPU lacks"));
}

TEST_F(Arm64, DivisionByZeroIsNoFailure) {
  const Traced traced = trace({program("arm64_faults"), "divide"});
  EXPECT_EQ(traced.status, 0);
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty());
}

TEST_F(Arm64, PoolThatAForkLeftBehindIsNamedWithItsPythonLine) {
  const Traced traced = trace_python(
      {"/usr/bin/python3", tests_dir + "/python/forks_a_pool.py", BUILD_DIR "/tests/libraries/libpool.so"});
  expect_cause(traced, "thread-lost-in-fork");
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"context_destroy", "worker", "<module>"}));
  EXPECT_THAT(traced.err, says("from <module> (forks_a_pool.py:"));
}

TEST_F(Arm64, RaceOnASetShowsBothThreadsInIt) {
  const Traced traced = trace_race({program("set_race")});
  EXPECT_THAT(values_of(traced.incident().at("findings"), "id"),
              Contains(testing::AnyOf("concurrent-access", "null-pointer")));
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"_Hashtable"}));
}

}  // namespace
}  // namespace tracegpu::test
