// The command line.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "agent/agent.h"
#include "agent/requests/serve.h"
#include "base/error.h"
#include "base/own_program.h"
#include "base/text.h"
#include "cli/ask_agent.h"
#include "cli/ask_hub.h"
#include "cli/collect.h"
#include "cli/doctor.h"
#include "cli/store_arguments.h"
#include "examine/commands.h"
#include "examine/console.h"
#include "examine/files/gpu_dumps.h"
#include "examine/own_process.h"
#include "examine/watch/last_looks.h"
#include "stacks/sandbox.h"
#include "version.h"

namespace tracegpu {
namespace {

constexpr char examples[] = R"(Examples:
  sudo trace-gpu -- python train.py         run a job as yourself, and explain it if it dies
  sudo trace-gpu -p 4312                    watch a running job and all its descendants
  sudo trace-gpu snapshot -p 4312           see why a job hangs or is slow, without stopping it
  sudo trace-gpu --cgroup /system.slice/x   watch a container or a Slurm job
  trace-gpu report python3-4312.tgpu        read a recording, on any machine
  trace-gpu export *.tgpu -o job.pftrace    see the recordings of a job as one timeline, in Perfetto
  sudo trace-gpu agent                      watch the whole host, always; then trace-gpu list)";

constexpr char recordings_help[] =
    "Recordings (.tgpu); or from the store a pid, name, job or signature, or by default the newest";

[[noreturn]] void misused(const std::string& message) {
  throw Error(ExitStatus::usage, message + "; see trace-gpu --help");
}

void add_pids(std::vector<Pid>& pids, std::string list) {
  // pgrep and pidof separate theirs with white space.
  std::ranges::replace_if(
      list, [](char c) { return c == ' ' || c == '\n'; }, ',');
  const std::size_t before = pids.size();
  for (const std::string_view word : split(list, ',')) {
    int pid = 0;
    if (word.empty()) continue;
    if (std::from_chars(word.begin(), word.end(), pid).ptr != word.end() || pid <= 0)
      misused(fmt::format("-p: \"{}\" is not a pid", word));
    if (std::ranges::count(pids, Pid{pid}) == 0) pids.push_back(Pid{pid});
  }
  if (pids.empty() && before == 0) misused("-p: no pid was given");
}

void add_size(CLI::App& app, const std::string& name, std::uint64_t& size, const std::string& description) {
  const auto set = [&size, name](const std::string& text) {
    const auto parsed = parse_size(text);
    if (!parsed || *parsed < 4096 || *parsed > 1 << 30)
      misused(fmt::format("{}: \"{}\" is not a size from 4K to 1G", name, text));
    size = *parsed;
  };
  app.add_option_function<std::string>(name, set, fmt::format("{} (default {})", description, format_size(size)))
      ->type_name("SIZE")
      ->group("Tuning");
}

void add_without(CLI::App& app, CaptureOptions& capture) {
  app.add_option("--without", capture.without, "Act as if the kernel lacked these")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(feature_names()).description(""))
      ->type_name("FEATURES")
      ->group("Tuning");
}

void add_cuda(CLI::App& app, CudaMode& mode) {
  static const std::map<std::string, CudaMode> modes{{"auto", CudaMode::automatic},
                                                     {"cupti", CudaMode::cupti},
                                                     {"uprobes", CudaMode::uprobes},
                                                     {"off", CudaMode::off}};
  const auto set = [&mode](const std::string& name) {
    if (!modes.contains(name)) misused(fmt::format("--cuda: \"{}\" is not auto, cupti, uprobes or off", name));
    mode = modes.at(name);
  };
  app.add_option_function<std::string>("--cuda", set, "Record CUDA calls: auto (default), cupti, uprobes or off")
      ->type_name("HOW");
}

std::string refuse_empty(const std::string& path) { return path.empty() ? "the path is empty" : ""; }

void add_known_failures(CLI::App& app, std::string& path) {
  app.add_option("--known-failures", path,
                 fmt::format("This site's known failures, frameworks and launchers (default {})", default_site_file))
      ->type_name("FILE")
      ->check(refuse_empty);
}

void add_last_words_switch(CLI::App& app, bool& wanted) {
  const auto set = [&wanted](const std::string& text) {
    if (text != "on" && text != "off") misused(fmt::format("--last-words: \"{}\" is not on or off", text));
    wanted = text == "on";
  };
  app.add_option_function<std::string>("--last-words", set,
                                       "Capture the message of an abort, an exit or an exception: on (default) or off")
      ->type_name("WHETHER");
}

void add_clock_error(CLI::App& app, Duration& clock_error) {
  const auto set = [&clock_error](const std::string& text) {
    const auto parsed = parse_duration(text);
    if (!parsed) misused(fmt::format("--clock-error: \"{}\" is not a duration such as 1ms or 2s", text));
    clock_error = *parsed;
  };
  const std::string description =
      fmt::format("How far the clocks of two hosts may differ (default {})", format_duration(clock_error));
  app.add_option_function<std::string>("--clock-error", set, description)->type_name("TIME");
}

void add_symbols(CLI::App& app, std::vector<std::string>& folders) {
  app.add_option("--symbols", folders, "Name frames from the debug files under this folder; see also DEBUGINFOD_URLS")
      ->type_name("DIR")
      ->allow_extra_args(false);
}

void add_scripting(CLI::App& app, std::string& json_output, bool& fails_on_incident) {
  app.add_option("--json-output", json_output, "Write the JSON report to this file as well")
      ->type_name("FILE")
      ->check(refuse_empty);
  app.add_flag("--fail-on-incident", fails_on_incident, "Exit with status 3 if there is an incident");
}

void add_on_incident(CLI::App& app, CommandOptions& options) {
  const auto set_limit = [&options](const std::string& text) {
    options.limit = parse_duration(text).value_or(Duration{});
    if (options.limit <= Duration{})
      misused(fmt::format("--on-incident-limit: \"{}\" is not a duration such as 30s or 5m", text));
  };
  app.add_option("--on-incident", options.command,
                 "Run this shell command for each incident, with the JSON report on stdin")
      ->type_name("COMMAND");
  app.add_option_function<std::string>("--on-incident-limit", set_limit,
                                       "Kill that command after this long (default 1 min)")
      ->type_name("TIME");
}

CLI::App* add_export(CLI::App& app, ExportOptions& options) {
  CLI::App* command = app.add_subcommand("export", "Write recordings as one timeline for Perfetto");
  command->add_option("FILE", options.files, recordings_help)->type_name("");
  command->add_option("-o,--output", options.output, "The file to write")
      ->required()
      ->type_name("OUT.pftrace")
      ->check(refuse_empty);
  add_symbols(*command, options.symbols);
  add_clock_error(*command, options.clock_error);
  return command;
}

void add_hang_after(CLI::App& app, std::optional<Duration>& hang_after) {
  const auto set = [&hang_after](const std::string& text) {
    hang_after = parse_duration(text);
    if (hang_after < std::chrono::seconds(1))
      misused(fmt::format("--hang-after: \"{}\" is not a duration of a second or more, such as 90s or 5m", text));
  };
  app.add_option_function<std::string>("--hang-after", set, "Report a job that has made no progress for this long")
      ->type_name("TIME");
}

CLI::App* add_snapshot(CLI::App& app, TraceOptions& trace, std::string& store) {
  CLI::App* command =
      app.add_subcommand("snapshot", "Show what each thread of a running job waits for, and why it hangs or is slow");
  const auto set_pids = [&](const std::vector<std::string>& lists) {
    for (const std::string& list : lists) add_pids(trace.pids, list);
  };
  const auto set_duration = [&](const std::string& text) {
    trace.duration = text == "0" ? Duration{} : parse_duration(text);
    if (!trace.duration) misused(fmt::format("-d: \"{}\" is not a duration such as 3s or 1m, or 0", text));
  };
  command
      ->add_option_function<std::vector<std::string>>("-p,--pid", set_pids,
                                                      "These processes, such as 12,13, and their descendants")
      ->type_name("PIDS");
  command->add_option("--cgroup", trace.capture.cgroup, "Everything in a cgroup v2 subtree")
      ->type_name("PATH")
      ->check(refuse_empty);
  command->add_option("--job", trace.job, "The processes of this Slurm job, run id, pod uid or container")
      ->type_name("ID");
  command->add_option("-o,--output", trace.output, "Save the recording here, hang or not; NAME.pftrace for Perfetto")
      ->type_name("FILE")
      ->check(refuse_empty);
  command
      ->add_option_function<std::string>(
          "-d,--duration", set_duration,
          "Look for this long (default 3s), or up to 9s at a job that moves; 0 for one look")
      ->type_name("TIME");
  command->add_flag("--json", trace.json, "Print one JSON report, in place of text");
  command->add_flag("--all", trace.all, "Show every thread and frame");
  command->add_option("--store", store, "Without sudo, ask the agent that has this store (default /var/lib/trace-gpu)")
      ->type_name("DIR");
  add_scripting(*command, trace.json_output, trace.fails_on_incident);
  add_last_words_switch(*command, trace.capture.last_words);
  add_without(*command, trace.capture);
  return command;
}

int run_snapshot(TraceOptions trace, const std::string& store) {
  if (static_cast<int>(!trace.pids.empty()) + static_cast<int>(!trace.capture.cgroup.empty()) +
          static_cast<int>(!trace.job.empty()) !=
      1)
    misused("name one thing to look at: -p PID, --cgroup PATH or --job ID");
  if (!trace.job.empty()) {
    // The agents' settings decide what their own looks capture, so only one that is taken here can leave out last
    // words.
    const auto whole_job = trace.capture.last_words
                               ? snapshot_from_hub(store, trace.job, trace.duration.value_or(default_snapshot_time))
                               : std::nullopt;
    if (whole_job) return report_snapshot(trace, [&] { return read_file(whole_job->path()).value_or(""); });
    trace.pids = processes_of_job(trace.job);
  }
  if (!Features::has_privileges()) return run_snapshot_through_agent(trace, store);
  trace.snapshot = true;
  trace.capture.looks_once = trace.duration == Duration{};
  // Nothing is expected to fail in these few seconds, and a ring takes time to make.
  trace.capture.event_ring_size = trace.capture.failure_ring_size = 4 << 20;
  return run_trace(trace);
}

void add_trace_options(CLI::App& app, TraceOptions& trace) {
  const auto set_pids = [&](const std::vector<std::string>& lists) {
    for (const std::string& list : lists) add_pids(trace.pids, list);
  };
  const auto set_duration = [&](const std::string& text) {
    trace.duration = parse_duration(text);
    if (!trace.duration) misused(fmt::format("-d: \"{}\" is not a duration such as 30s, 5m or 1h30m", text));
  };
  app.add_option_function<std::vector<std::string>>("-p,--pid", set_pids,
                                                    "Trace these processes, such as 12,13, and their descendants")
      ->type_name("PIDS");
  app.add_option("--cgroup", trace.capture.cgroup, "Trace everything in a cgroup v2 subtree")
      ->type_name("PATH")
      ->check(refuse_empty);
  app.add_option("-o,--output", trace.output, "Save the whole trace here, incident or not; NAME.pftrace for Perfetto")
      ->type_name("FILE")
      ->check(refuse_empty);
  app.add_option_function<std::string>("-d,--duration", set_duration, "End the trace after this long")
      ->type_name("TIME");
  app.add_flag("-v,--verbose", trace.verbose, "Print events as they happen");
  app.add_flag("-q,--quiet", trace.quiet, "Print only incidents and errors");
  app.add_flag("--json", trace.json, "Print one JSON report at the end, in place of text");
  app.add_flag("--all", trace.all, "Show every thread, frame and register");
  add_scripting(app, trace.json_output, trace.fails_on_incident);
  add_on_incident(app, trace.on_incident);
  add_hang_after(app, trace.hang_after);
  add_cuda(app, trace.capture.cuda.mode);
  app.add_flag("--gpu-dumps", trace.gpu_dumps,
               "Name the kernel that faults, from a light GPU core dump; only with a command");
  add_last_words_switch(app, trace.capture.last_words);
  add_size(app, "--window", trace.window_size, "Memory for recent events");
  add_size(app, "--ring-size", trace.capture.event_ring_size, "Kernel buffer for routine events");
  add_size(app, "--stack-budget", trace.capture.failure_ring_size, "Kernel buffer for the stacks of dying processes");
  add_without(app, trace.capture);
}

class Usage : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (app->get_parent() != nullptr) return Formatter::make_usage(app, std::move(name));
    return "\nUsage: sudo trace-gpu [OPTIONS] -p PID,... | --cgroup PATH | -- COMMAND...\n"
           "       trace-gpu SUBCOMMAND [OPTIONS]\n";
  }
};

int run(std::vector<std::string> arguments) {
  TraceOptions trace;
  ReportOptions report;
  ExportOptions to_export;
  ListOptions list;
  SettingArguments agent;
  std::string known_failures;
  CLI::App app("trace-gpu explains why a job crashed, raised, was killed or hangs.", "trace-gpu");
  app.formatter(std::make_shared<Usage>());
  app.set_version_flag("--version", "trace-gpu " TRACE_GPU_VERSION);
  app.require_subcommand(0, 1);

  CLI::App* report_command = app.add_subcommand("report", "Print the report of a recording");
  report_command->add_option("FILE", report.files, std::string(recordings_help) + ". A GPU core dump may be among them")
      ->type_name("");
  add_query(*report_command, list.query);
  report_command->add_flag("--json", report.json, "Print one JSON object");
  report_command->add_flag("--all", report.all, "Show every thread, frame and register");
  report_command->add_option("--html", report.html, "Write one page with a timeline, in place of text")
      ->type_name("OUT")
      ->check(refuse_empty);
  add_scripting(*report_command, report.json_output, report.fails_on_incident);
  add_symbols(*report_command, report.symbols);
  add_clock_error(*report_command, report.clock_error);
  CLI::App* export_command = add_export(app, to_export);
  add_query(*export_command, list.query);
  CLI::App* snapshot_command = add_snapshot(app, trace, list.query.store);
  CLI::App* agent_command = add_agent(app, agent);
  CLI::App* list_command = add_list(app, list);
  std::string collected;
  CLI::App* collect_command = add_collect(app, list.query, collected);
  app.add_subcommand("uplink", "Join this node to a fleet's hub");
  app.add_subcommand("hub", "Give each job of a fleet one verdict, and serve the operator's pages");
  CLI::App* doctor_command = app.add_subcommand("doctor", "Say what this kernel and these privileges allow");
  add_without(*doctor_command, trace.capture);
  add_trace_options(app, trace);
  for (CLI::App* command : {&app, snapshot_command, report_command, export_command})
    add_known_failures(*command, known_failures);
  app.footer(examples);

  if (!arguments.empty() && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.resize(std::min<std::size_t>(arguments.size(), 1));
    arguments.emplace_back("--help");
  }
  if (!arguments.empty() && (arguments[0] == "uplink" || arguments[0] == "hub")) exec_service(arguments);
  // What follows "--" is the job's, however much it looks like ours.
  const auto dashes = std::ranges::find(arguments, "--");
  const bool launches = dashes != arguments.end() && arguments[0] != "report" && arguments[0] != "export";
  if (launches) {
    trace.command.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    const std::string first = app.remaining(true).front();
    misused(first.starts_with('-') ? "unknown option " + first
                                   : fmt::format("unexpected \"{}\": to run a command, put -- before it", first));
  } catch (const CLI::ParseError& error) {
    misused(error.what());
  }

  if (report_command->parsed()) {
    report.json = report.json || trace.json;
    report.all = report.all || trace.all;
    if (report.json && !report.html.empty()) misused("choose one of --json and --html");
    use_site_knowledge(read_site_knowledge(known_failures));
    std::ranges::copy_if(report.files, std::back_inserter(report.gpu_dumps), names_gpu_dump);
    std::erase_if(report.files, names_gpu_dump);
    const auto whole_job = report.files.empty() ? failure_from_hub(list.query) : std::nullopt;
    report.files = whole_job ? std::vector{whole_job->path()} : find_recordings(report.files, list.query);
    return run_report(report);
  }
  if (export_command->parsed()) {
    use_site_knowledge(read_site_knowledge(known_failures));
    const auto whole_job = to_export.files.empty() ? failure_from_hub(list.query) : std::nullopt;
    to_export.files = whole_job ? std::vector{whole_job->path()} : find_recordings(to_export.files, list.query);
    return run_export(to_export);
  }
  if (agent_command->parsed()) {
    // Ignoring a --cgroup here would turn a narrow watch into one of the whole host.
    if (launches || !app.parse_order().empty()) misused("the agent's options go after the word agent");
    AgentSettings settings;
    agent.apply(settings_of(settings), default_settings_file);
    use_site_knowledge(read_site_knowledge(settings.known_failures_file));
    return run_agent(settings);
  }
  if (list_command->parsed()) {
    list.json = list.json || trace.json;
    list.all = list.all || trace.all;
    return list.fleet.empty() ? run_list(list) : run_fleet_list(list);
  }
  if (collect_command->parsed()) return run_collect(list.query, collected);
  if (doctor_command->parsed()) return run_doctor(trace.capture);
  if (snapshot_command->parsed()) {
    if (launches) misused("snapshot looks at a job that is running already; to launch one, use --hang-after");
    use_site_knowledge(read_site_knowledge(known_failures));
    return run_snapshot(trace, list.query.store);
  }
  if (launches && trace.fails_on_incident)
    misused("--fail-on-incident is not for a launched job, whose own status is passed on");
  if (trace.gpu_dumps && !launches)
    misused("--gpu-dumps is for a job that trace-gpu launches, since the driver reads its settings as it starts");
  if (launches && trace.command.empty()) misused("no command follows --");
  const int targets = static_cast<int>(launches) + static_cast<int>(!trace.pids.empty()) +
                      static_cast<int>(!trace.capture.cgroup.empty());
  if (targets != 1) misused("name one thing to trace: -p PID, --cgroup PATH or -- COMMAND");
  use_site_knowledge(read_site_knowledge(known_failures));
  return run_trace(trace);
}

}  // namespace
}  // namespace tracegpu

int main(int argc, char** argv) {
  using namespace tracegpu;
  try {
    if (argc > 1 && argv[1] == unwinder_command) run_unwinder({argv + 2, argv + argc});
    remember_own_command(argc);
    if (argc > 1 && argv[1] == snapshot_server_command) return serve_snapshot({argv + 2, argv + argc});
    return run({argv + 1, argv + argc});
  } catch (const Error& error) {
    say(error.what());
    return number(error.status());
  } catch (const std::bad_alloc&) {
    say(out_of_memory);
  } catch (const std::exception& bug) {
    say(std::string("internal error, please report it: ") + bug.what());
  }
  return number(ExitStatus::failed);
}
