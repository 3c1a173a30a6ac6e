#include <fmt/format.h>

#include <random>

#include "base/handles.h"
#include "base/text.h"
#include "capture/program.h"
#include "capture/secrets/mask.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

std::string with_each_replaced(std::string text, std::string_view old, std::string_view replacement) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += replacement.size())
    text.replace(at, old.size(), replacement);
  return text;
}

struct MaskingCase {
  std::string given;
  std::string expected;
};

// The file's first lines give its notation.
std::vector<MaskingCase> masking_cases(const std::string& name) {
  constexpr std::string_view opening = "⟦", closing = "⟧";
  const std::string file = read_file(SOURCE_DIR "/tests/secrets/" + name).value_or("");
  std::vector<MaskingCase> cases;
  for (const std::string_view line : split(file, '\n')) {
    if (line.empty() || line.starts_with("# ")) continue;
    std::string text = with_each_replaced(std::string(line), "¶", "\n");
    const std::string given = with_each_replaced(with_each_replaced(text, opening, ""), closing, "");
    for (std::size_t at = 0; (at = text.find(opening)) != std::string::npos;)
      text.replace(at, text.find(closing) + closing.size() - at, "***");
    cases.push_back({given, text});
  }
  return cases;
}

std::string as_the_kernel_has_it(const std::string& command) {
  return with_each_replaced(with_each_replaced(command, " ", {"\0", 1}), "·", " ");
}

std::string as_recorded(const std::string& command) {
  std::vector<std::string> arguments = describe_program("", as_the_kernel_has_it(command), "", 0).arguments;
  for (std::string& argument : arguments) argument = with_each_replaced(argument, " ", "·");
  return fmt::format("{}", fmt::join(arguments, " "));
}

TEST(Secrets, MessagesLoseTheirSecretsAndNothingElse) {
  const auto cases = masking_cases("messages.txt");
  ASSERT_GT(cases.size(), 150U);
  for (const auto& [given, expected] : cases) EXPECT_EQ(with_secrets_masked(given), expected);
}

TEST(Secrets, CommandLinesLoseTheirSecretsAndNothingElse) {
  const auto cases = masking_cases("commands.txt");
  ASSERT_GT(cases.size(), 100U);
  for (const auto& [given, expected] : cases) EXPECT_EQ(as_recorded(given), expected);
}

TEST(Secrets, NearlyEveryRandomKeyIsMaskedWithNoNameOrPrefix) {
  constexpr std::string_view base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::mt19937 random(1);
  int masked = 0;
  for (int i = 0; i < 1000; i++) {
    std::string key;
    while (key.size() < 40) key += base64[random() % base64.size()];
    masked += with_secrets_masked("no user '" + key + "'") == "no user '***'" ? 1 : 0;
  }
  EXPECT_GT(masked, 950);
}

TEST(Secrets, ArgumentThatIsCutInsideASecretLeavesNoPartOfIt) {
  for (const std::string argument : {"hf_FAKEFAKEFAKEFAKEFAKEFAKE", "https://me:FAKE-FAKE!FAKE@host.example"}) {
    for (std::size_t room = 1; room <= argument.size(); room++) {
      const std::string recorded = as_recorded(std::string(4095 - room, 'x') + " " + argument + " more");
      EXPECT_THAT(recorded, testing::AllOf(testing::EndsWith("..."), Not(HasSubstr("F")))) << room;
    }
  }
}

// Each is made so that a careless search would read it once for each of its pieces.
TEST(Secrets, HostileTextIsMaskedToItsEnd) {
  for (const std::string piece : {"key=", "key:", "a", "hf_", "a://", "://a:b", " ", "=", "'", "[", "'key'=", "curl ",
                                  "PRIVATE KEY-----\n-----END", "--key ", "password=$A ", "\\"}) {
    std::string text;
    while (text.size() < 128 << 10) text += piece;
    EXPECT_THAT(with_secrets_masked(text + " x\nhf_FAKEFAKEFAKEFAKEFAKE"), testing::EndsWith("***")) << piece;
  }
}

}  // namespace
}  // namespace tracegpu::test
