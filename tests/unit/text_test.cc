#include "base/text.h"

#include "capture/program.h"
#include "scenario.h"
#include "stacks/symbols/demangle.h"

namespace tracegpu::test {
namespace {

TEST(Text, ControlBytesAndInvalidUtf8AreEscaped) {
  EXPECT_EQ(printable("a\033[2J\n\x7f"), "a\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(printable("\xc2\x9b|\xc0\x80|\xed\xa0\x80|\xe2\x82"), R"(\xc2\x9b|\xc0\x80|\xed\xa0\x80|\xe2\x82)");
  EXPECT_EQ(printable("训练 é"), "训练 é");
  EXPECT_EQ(valid_utf8("\n\xff"), "\n\\xff");
}

TEST(Text, QuantitiesAreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_duration("90"), 90s);
  EXPECT_EQ(parse_duration("1.5 S"), 1500ms);
  EXPECT_EQ(parse_duration("1h 30min"), 90min);
  EXPECT_EQ(parse_size("16 MiB"), 16U << 20);
  for (const char* bad : {"", "-1", "1x", "s", "1h30", "1e9", "nan", "inf", "99999999999d"})
    EXPECT_FALSE(parse_duration(bad)) << bad;
}

std::string nul_separated(std::string text) {
  std::ranges::replace(text, '|', '\0');
  return text;
}

TEST(Program, RankComesFromTorchrunThenMpiThenSlurm) {
  const auto from = [](const std::string& environment) {
    return describe_program("", "", nul_separated(environment), 0);
  };
  EXPECT_EQ(from("SLURM_PROCID=1|OMPI_COMM_WORLD_RANK=2|RANK=3").rank, 3);
  EXPECT_EQ(from("SLURM_PROCID=1|OMPI_COMM_WORLD_RANK=2|LOCAL_RANK=3").rank, 2);
  EXPECT_EQ(from("RANK=first").rank, std::nullopt);
  EXPECT_EQ(from("TORCHELASTIC_RUN_ID=none|SLURM_JOB_ID=77").job_id, "77");
}

TEST(Demangle, KeepsScopeAndTemplateArgumentsOnly) {
  EXPECT_EQ(function_name("_ZN4llvm10ThreadPoolD2Ev"), "llvm::ThreadPool::~ThreadPool");
  EXPECT_EQ(function_name("_Z3maxIiET_S0_S0_.cold"), "max<int>");
  EXPECT_EQ(function_name("_ZZ4mainENKUlvE_clEv"), "main::{lambda()#1}::operator()");
  EXPECT_EQ(function_name("_ZN12_GLOBAL__N_14stepEPFviE"), "(anonymous namespace)::step");
  EXPECT_EQ(function_name("_Znwm"), "operator new");
  EXPECT_EQ(function_name("memcpy@@GLIBC_2.14"), "memcpy");
  EXPECT_EQ(function_name("_Znonsense"), "_Znonsense");
}

}  // namespace
}  // namespace tracegpu::test
