#include "examine/launch/likely_programs.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tracegpu::test {
namespace {

class LikelyInterpreters : public testing::Test {
 protected:
  void SetUp() override { create_directory(folder_); }
  void TearDown() override { remove_all(folder_); }

  std::string program(const std::string& name, const std::string& text = "") const {
    std::ofstream(folder_ / name) << text;
    permissions(folder_ / name, std::filesystem::perms::owner_all);
    return canonical(folder_ / name);
  }
  std::vector<std::string> of(const std::vector<std::string>& command) const {
    return likely_interpreters(command, {"PATH=" + folder_.string()});
  }

 private:
  const std::filesystem::path folder_ = testing::TempDir() + "programs-" + std::to_string(getpid());
};

TEST_F(LikelyInterpreters, AreThoseThatTheCommandOrItsScriptsName) {
  const std::vector python{program("python3")};
  program("python3-config");
  program("torchrun", "#!" + python[0] + "\n");
  const std::string script = program("job.sh", "#!/bin/sh\r\nflags=$(python3-config)\r\n\t\"python3\" train.py\r\n");
  EXPECT_EQ(of({"timeout", "5", "python3", "train.py"}), python);
  EXPECT_EQ(of({"torchrun", "train.py"}), python);
  EXPECT_EQ(of({script}), python);
  EXPECT_EQ(of({"env", "A=1", script}), python);
  EXPECT_THAT(of({"cat", program("notes.txt", "python3")}), testing::IsEmpty());
}

}  // namespace
}  // namespace tracegpu::test
