#include "fleet/service.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/setting_flags.h"
#include "version.h"

namespace tracegpu {
namespace {

sigset_t stopping_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  return signals;
}

}  // namespace

int run_service(const Service& service, int argc, char** argv) {
  const std::string default_file = fmt::format("/etc/trace-gpu/{}.toml", service.name);
  CLI::App app(service.description, "trace-gpu " + service.name);
  try {
    SettingArguments arguments;
    app.set_version_flag("--version", "trace-gpu " TRACE_GPU_VERSION);
    add_setting_flags(app, service.settings, arguments, default_file);
    app.parse(argc, argv);
    arguments.apply(service.settings, default_file);
    static_cast<void>(signal(SIGPIPE, SIG_IGN));
    const sigset_t signals = stopping_signals();
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    service.run();
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    say(fmt::format("{}; see trace-gpu {} --help", error.what(), service.name));
    return number(ExitStatus::usage);
  } catch (const Error& error) {
    say(error.what());
    return number(error.status());
  }
  return 0;
}

bool wait_for_stop(Duration limit) {
  const sigset_t signals = stopping_signals();
  const std::chrono::seconds whole = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec time{whole.count(), (limit - whole).count()};
  return sigtimedwait(&signals, nullptr, &time) > 0;
}

void stop_service(ExitStatus status) { _exit(number(status)); }

}  // namespace tracegpu
