#include "agent/settings.h"
#include "agent/store/query.h"
#include "base/error.h"
#include "base/handles.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

AgentSettings parsed(const std::string& text) {
  AgentSettings settings;
  parse_settings(settings_of(settings), text, "a.toml");
  return settings;
}

std::string refusal(const std::string& text) {
  try {
    parsed(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Settings, FileFromWindowsWithQuantitiesAsPeopleTypeThem) {
  const AgentSettings settings = parsed(
      "\xef\xbb\xbfstore-size = 1.5 GB # plenty\r\nstore_age = \"2 weeks\"\r\nwindow = 64Mi\r\nring_size = 65536\r\n"
      "listen = \"[::1]:80\"\r\nwithout = [\"fentry\", \"find-vma\"]\r\nkills = 'oom'\r\ncuda = \"off\"");
  EXPECT_EQ(settings.limits.size, 1536U << 20);
  EXPECT_EQ(settings.limits.age, std::chrono::days(14));
  EXPECT_EQ(settings.window_size, 64U << 20);
  EXPECT_EQ(settings.capture.event_ring_size, 65536U);
  EXPECT_EQ(settings.listen.host, "::1");
  EXPECT_EQ(settings.listen.port, 80);
  EXPECT_THAT(settings.capture.without, ElementsAre("fentry", "find-vma"));
  EXPECT_EQ(settings.kills, Kills::oom);
  EXPECT_EQ(settings.capture.cuda.mode, CudaMode::off);
}

TEST(Settings, OnlyAnEmptyHostListensBeyondLoopback) {
  EXPECT_EQ(parsed("").listen.host, "127.0.0.1");
  EXPECT_EQ(parsed("listen = 9000").listen.host, "127.0.0.1");
  EXPECT_EQ(parsed("listen = \":9000\"").listen.host, "0.0.0.0");
  EXPECT_EQ(parsed("listen = \"off\"").listen.host, "");
}

TEST(Settings, RefusalNamesTheKeyAndTheLine) {
  EXPECT_THAT(refusal("\n\nsample = 3"), HasSubstr("a.toml:3: unknown key \"sample\""));
  EXPECT_THAT(refusal("[agent]\nsamples = 3"), HasSubstr("a.toml:1: unknown key \"agent\""));
  EXPECT_THAT(refusal("samples = 3\nstore_size = \"lots\""), HasSubstr("a.toml:2: store_size: \"lots\" is not a size"));
  EXPECT_THAT(refusal("samples = -1"), HasSubstr("a.toml:1: samples: \"-1\" is not a number"));
  EXPECT_THAT(refusal("\nstore = /var/x"), HasSubstr("a.toml:2: \"store = /var/x\" is not TOML"));
  EXPECT_THAT(refusal("listen = \"127.0.0.1:70000\""), HasSubstr("listen: \"127.0.0.1:70000\" is not an address"));
  EXPECT_THAT(refusal("store_age = 1d\nstore-age = 2d"), HasSubstr("is set twice"));
  EXPECT_THAT(refusal("\xff\xfes"), HasSubstr("UTF-16"));
  EXPECT_THAT(refusal(std::string(70000, '\n')), HasSubstr("larger than 64 KiB"));
}

TEST(Settings, RetentionNeedsAUnitThatCanMeanOnlyOneThing) {
  for (const std::string value : {"7", "7.5", "\"7\"", "2592000", "6 months", "1y", "6mo", "500ms", "0d"})
    EXPECT_THAT(refusal("store_age = " + value), HasSubstr("write it as in 12h, 7d or 2 weeks")) << value;
  for (const std::string value : {"6M", "6m", "\"6 m\"", "1.5M", "6m 2d", "2d 6m"})
    EXPECT_THAT(refusal("store_age = " + value), HasSubstr("m could be minutes or months")) << value;
  for (const std::string value : {"90min", "90 Minutes", "1h30m", "5400s", "1.5H"})
    EXPECT_EQ(parsed("store_age = " + value).limits.age, 90min) << value;
}

TEST(Settings, ShippedFileShowsTheDefaults) {
  std::string text = read_file(SOURCE_DIR "/packaging/systemd/agent.toml").value_or("");
  int keys = 0;
  for (std::size_t at = 0; (at = text.find(" = ", at + 1)) != std::string::npos; keys++)
    text[text.rfind('#', at)] = ' ';
  const AgentSettings shown = parsed(text), defaults;
  EXPECT_GT(keys, 3);
  EXPECT_EQ(
      std::tie(shown.store, shown.limits.size, shown.limits.age, shown.limits.samples, shown.listen.port, shown.kills),
      std::tie(defaults.store, defaults.limits.size, defaults.limits.age, defaults.limits.samples, defaults.listen.port,
               defaults.kills));
}

TEST(Since, TakesDurationsAndDates) {
  const WallTime now{1'800'000'000s};
  for (const char* text : {"90m", "-1h30m", "1.5 hours ago"}) EXPECT_EQ(parse_since(text, now), now - 90min) << text;
  EXPECT_EQ(parse_since("1970-01-02T00:01:00Z", now), WallTime{24h + 1min});
  EXPECT_EQ(parse_since("today", now).value_or(now) - parse_since("yesterday", now).value_or(now), 24h);
  for (const char* text : {"", "soon", "2026-13-01", "9999-01-01"})
    EXPECT_EQ(parse_since(text, now), std::nullopt) << text;
}

}  // namespace
}  // namespace tracegpu::test
