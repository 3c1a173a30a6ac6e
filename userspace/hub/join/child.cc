#include "hub/join/child.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/confinement.h"
#include "diagnose/diagnose.h"
#include "examine/files/analyse.h"
#include "examine/files/perfetto_export.h"
#include "hub/database.h"
#include "render/html/report.h"
#include "render/text/recordings.h"

namespace tracegpu {
namespace {

constexpr std::uint64_t most_unpacked = 1 << 30;
constexpr rlim_t longest_report = 512 << 20;

bool has_looks(const Timeline& timeline) {
  return std::ranges::any_of(timeline.processes(), [](const auto& each) { return !each.second.looks.empty(); });
}

class Join {
 public:
  explicit Join(const Json& order)
      : form_(order.at("form")), clock_error_(order.at("clock_error").get<Duration::rep>()) {}

  // A recording that cannot be used is left out, with a note.
  void add(const Json& recording) {
    const std::string node = recording.at("host");
    try {
      RecordingReader reader(Fd(recording.at("fd").get<int>()), "a recording of " + node, most_unpacked);
      if (reader.header().host != node || reader.holds_several() ||
          reader.header().silence.has_value() != (recording.at("kind") == "silence"))
        throw Error(ExitStatus::failed,
                    fmt::format("a recording from {} claims to be of another node, and is left out", node));
      if (form_ == "perfetto") return draw(reader);
      Analysis analysis = analyse(reader, timelines_, form_ == "html" ? &html_ : nullptr, true, names_);
      if (recording.at("kind") == "evidence" && is_superseded(*analysis.timeline)) return;
      if (recording.at("kind") == "incident") of_incidents_.emplace(node, analysis.timeline);
      analyses_.push_back(std::move(analysis));
      head_["used"].push_back(recording.at("id"));
    } catch (const Error& error) {
      if (head_["notes"].size() < 8) head_["notes"].push_back(error.what());
    }
  }

  Envelope finish() {
    diagnose(analyses_, clock_error_);
    head_["verdict"] = verdict();
    if (form_ == "perfetto") trace_.finish(clock_error_);
    if (form_ == "json") body_ = json_report(analyses_, clock_error_);
    if (form_ == "html") body_ = html_.page(analyses_, clock_error_, false);
    if (form_ == "text" && !analyses_.empty()) {
      Page page({});
      write_reports(page, analyses_, clock_error_);
      body_ = page.text();
    }
    return {std::move(head_), std::move(body_)};
  }

 private:
  void draw(RecordingReader& reader) {
    trace_.begin_recording(reader.header());
    while (const auto event = reader.next()) trace_.add(*event);
    trace_.end_recording(reader.damage());
  }

  // The node has since had an incident in one of the same processes, whose recording tells all that this one does.
  bool is_superseded(const Timeline& evidence) const {
    const auto [first, end] = of_incidents_.equal_range(evidence.header().host);
    return std::any_of(first, end, [&](const auto& each) {
      const auto& subject = each.second->header().subject;
      return subject && evidence.processes().contains(subject->process) &&
             (has_looks(*each.second) || !has_looks(evidence));
    });
  }

  // It is of the incident that the report leads with. Null if the job has not failed.
  Json verdict() const {
    const auto place = [](const Timeline& timeline, const Incident& incident) {
      return std::tuple(!incident.root.value_or(true), !incident.root, wall_time(timeline.header(), incident.time));
    };
    const Timeline* home = nullptr;
    const Incident* lead = nullptr;
    for (const Analysis& analysis : analyses_) {
      for (const Incident& incident : analysis.incidents) {
        if (incident.survivor == nullptr && !incident.is<Slow>() &&
            (lead == nullptr || place(*analysis.timeline, incident) < place(*home, *lead)))
          std::tie(home, lead) = std::pair(analysis.timeline, &incident);
      }
    }
    if (lead == nullptr) return {};
    const auto or_null = [](std::string_view text) { return text.empty() ? Json() : Json(text); };
    const Finding best = lead->findings.empty() ? Finding{} : lead->findings.front();
    std::optional<int> rank = lead->process->program.rank;
    Json pid = number(lead->process->pid());
    // The incident is that of a rank which lost the silent node, and the verdict is about that node.
    for (const Timeline& each : timelines_) {
      const auto& silence = each.header().silence;
      if (!silence || each.header().host != lead->blamed_host || silence->ranks.empty()) continue;
      std::tie(home, rank, pid) = std::tuple(&each, std::ranges::min(silence->ranks), Json());
    }
    return {{"host", home->header().host},
            {"rank", rank ? Json(*rank) : Json()},
            {"pid", pid},
            {"kind", lead->kind_name()},
            {"cause", or_null(best.id)},
            {"confidence", best.id.empty() ? Json() : Json(confidence_name(best.confidence))},
            {"summary", best.id.empty() ? lead->title() : best.summary},
            {"signature", lead->signature},
            {"blame", blame_name(lead->blame)},
            {"action", action_name(lead->action)},
            {"root", lead->root ? Json(*lead->root) : Json()},
            {"blamed_host", or_null(lead->blamed_host)},
            {"blamed_gpu", or_null(lead->blamed_gpu)}};
  }

  const std::string form_;
  const Duration clock_error_;
  LaterNames names_{std::vector<std::string>()};
  HtmlReport html_;
  std::deque<Timeline> timelines_;
  std::vector<Analysis> analyses_;
  std::multimap<std::string, const Timeline*> of_incidents_;  // by node
  Json head_{{"used", Json::array()}, {"notes", Json::array()}};
  std::string body_;
  PerfettoExport trace_{[this](std::string_view bytes) { body_ += bytes; }, true};
};

}  // namespace

void run_join(const std::string& order_fd) {
  const Json order = Json::parse(read_to_end(std::stoi(order_fd)).value_or(""));
  Envelope answer;
  try {
    use_site_knowledge(read_site_knowledge(order.at("known_failures")));
    const rlimit output{longest_report, longest_report};
    setrlimit(RLIMIT_FSIZE, &output);
    Join join(order);
    if (!confine({.memory = order.at("memory")})) throw Error(ExitStatus::failed, "the sandbox could not be entered");
    for (const Json& recording : order.at("recordings")) join.add(recording);
    answer = join.finish();
  } catch (const Error& error) {
    answer = refusal(error.what());
  }
  if (write_all(order.at("output"), encode_message(answer))) write_all(order.at("done"), "x");
  _exit(0);
}

}  // namespace tracegpu
