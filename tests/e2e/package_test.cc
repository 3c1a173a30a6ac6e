// What is installed, from this build. scripts/test-packages tries the same packages on clean systems.
#include <filesystem>

#include "base/text.h"
#include "cuda_harness.h"

namespace tracegpu::test {
namespace {

const std::string build = BUILD_DIR;

class Package : public CudaTest {
 protected:
  static std::string output_of(const Words& command) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    return outcome.out;
  }

  static Words lines_of(const Words& command) {
    const std::string out = output_of(command);
    Words lines;
    for (const std::string_view line : split(out, '\n')) {
      if (!line.empty()) lines.emplace_back(line);
    }
    return lines;
  }

  static void pack(const std::string& generator) {
    output_of(
        {"cpack", "--config", build + "/CPackConfig.cmake", "-G", generator, "-B", std::filesystem::current_path()});
  }

  void expect_whole_installation(const std::string& prefix) const {
    const std::string installed = prefix + "/bin/trace-gpu";
    EXPECT_THAT(output_of({installed, "doctor"}),
                HasSubstr(folder() + "/" + prefix + "/lib/trace-gpu/libtrace-gpu-cupti.so"));
    Subprocess tracer(Words{installed, "--cuda", "cupti", "-o", "trace.tgpu", "--"} + scenario("stale_stream"));
    const Traced traced = finish(tracer);
    EXPECT_EQ(traced.incident().at("cuda").at("recorder"), "cupti");
    EXPECT_TRUE(has_frames(traced.crashed_thread(), {"stale_stream", "main"}));
    for (const char* file :
         {"man/man1/trace-gpu.1.gz", "bash-completion/completions/trace-gpu", "doc/trace-gpu/README.md"})
      EXPECT_TRUE(std::filesystem::exists(prefix + "/share/" + file)) << file;
  }

  // What Tab offers for the last of these words.
  static Words completions(const Words& words) {
    const std::string script = "source " SOURCE_DIR R"(/packaging/completion.bash; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#
        _trace_gpu "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\n' "${COMPREPLY[@]}")";
    return lines_of(Words{"bash", "-c", script, trace_gpu} + words);
  }
};

TEST_F(Package, InstalledProgramFindsItsOwnCuptiLibrary) {
  output_of({"cmake", "--install", build, "--prefix", folder() + "/prefix"});
  expect_whole_installation("prefix");
}

TEST_F(Package, DebHoldsTheProgramAndNamesItsLibraries) {
  pack("DEB");
  EXPECT_THAT(output_of(shell("dpkg-deb --extract *.deb root && dpkg-deb --field *.deb Depends")),
              testing::AllOf(HasSubstr("libbpf1"), HasSubstr("libdw1")));
  expect_whole_installation("root/usr");
}

TEST_F(Package, OnlyTheUplinkAndTheHubNeedNatsAndOnlyTheHubPostgres) {
  const auto needs_of = [&](const std::string& part) {
    output_of({"cpack", "--config", build + "/CPackConfig.cmake", "-G", "DEB", "-D", "PART=" + part, "-B", folder()});
    return output_of(shell("dpkg-deb --extract trace-gpu-" + part + "_*.deb root && dpkg-deb --field trace-gpu-" +
                           part + "_*.deb Depends"));
  };
  EXPECT_THAT(needs_of("uplink"), testing::AllOf(HasSubstr("libnats"), Not(HasSubstr("libpq"))));
  EXPECT_THAT(needs_of("hub"), testing::AllOf(HasSubstr("libnats"), HasSubstr("libpq")));
  EXPECT_THAT(output_of({"ldd", trace_gpu}), Not(testing::ContainsRegex("libnats|libpq|libssl")));
  EXPECT_THAT(output_of({"root/usr/bin/trace-gpu-hub", "--help"}), HasSubstr("--login-nodes"));
  EXPECT_TRUE(std::filesystem::exists("root/usr/lib/sysusers.d/trace-gpu-uplink.conf"));
}

TEST_F(Package, RpmHoldsTheProgramAndNeedsNoOtherPackage) {
  pack("RPM");
  EXPECT_THAT(lines_of(shell("rpm --query --package --requires *.rpm")), testing::Each(HasSubstr("rpmlib(")));
  output_of(shell("rpm --install --dbpath $PWD/database --relocate /usr=$PWD/prefix *.rpm"));
  expect_whole_installation("prefix");
}

TEST_F(Package, TarballLoadsNoLibraryOfTheHostsAndLeavesTheEnvironmentAlone) {
  pack("TGZ");
  output_of(shell(
      "mkdir unpacked && tar -xf *.tar.gz -C unpacked --strip-components 1 && ln -s unpacked/bin/trace-gpu link"));
  expect_whole_installation("unpacked");
  const Words bare{"env", "-i", "odd name=kept", "./link", "--", "/usr/bin/env"};
  EXPECT_EQ(output_of(bare), "odd name=kept\n");
  const std::string in_bare_root =
      R"(cp trace.tgpu unpacked && mkdir unpacked/proc && mount --rbind /proc unpacked/proc &&
      PATH=$PATH:/usr/sbin chroot unpacked /bin/trace-gpu report trace.tgpu)";
  EXPECT_THAT(output_of(Words{"unshare", "--mount"} + shell(in_bare_root)), HasSubstr("cuda-stale-handle"));
}

TEST_F(Package, ManPageAndCompletionHaveEverySubcommandAndOption) {
  const Outcome page =
      run({"env", "MANWIDTH=200", "LC_ALL=C", "man", "--warnings", "-l", build + "/packaging/trace-gpu.1.gz"});
  EXPECT_EQ(page.err, "");
  Words subcommands = completions({""});
  ASSERT_THAT(subcommands, testing::IsSupersetOf({"report", "doctor", "--"}));
  std::ranges::replace(subcommands, std::string("--"), std::string());
  for (const std::string& name : subcommands) {
    EXPECT_THAT(page.out, HasSubstr("trace-gpu " + name));
    const Words offered = completions(name.empty() ? Words{"-"} : Words{name, "-"});
    for (const std::string& option :
         lines_of(shell(trace_gpu + " " + name + " --help | grep -Eo '^  (-.,)?--[a-z-]+' | grep -o -e '--.*'"))) {
      EXPECT_THAT(page.out, HasSubstr(option));
      EXPECT_THAT(offered, Contains(option)) << name;
    }
  }
}

TEST_F(Package, CompletionKnowsWhatFollows) {
  run({"touch", "a.tgpu", "a.txt"});
  EXPECT_THAT(completions({"report", "--json", "a"}), ElementsAre("a.tgpu"));
  EXPECT_THAT(completions({"--cuda", "u"}), ElementsAre("uprobes"));
  EXPECT_THAT(completions({"-p", ""}), Contains(std::to_string(getpid())));
  EXPECT_THAT(completions({"-d", ""}), IsEmpty());
  EXPECT_THAT(completions({"-v", "--", "zstdca"}), Contains("zstdcat"));
}

}  // namespace
}  // namespace tracegpu::test
