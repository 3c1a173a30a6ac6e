// Failures whose cause is outside the process that failed, each family with a control that has another cause.
#include <filesystem>
#include <regex>

#include "hang_harness.h"

namespace tracegpu::test {
namespace {

// It gets mounts and a network of its own.
Words isolated(const Words& command) {
  return Words{"unshare", "-mn", "sh", "-c", R"(PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@")", "sh"} + command;
}

Words outside_job(const std::string& name) { return {system_python, tests_dir + "/python/outside.py", name}; }

class Outside : public HangTest {
 protected:
  // `verdict` is "ID CONFIDENCE BLAME", with "symptom" for the confidence of one.
  static void expect_verdict(const Traced& traced, const std::string& verdict, const Words& patterns) {
    SCOPED_TRACE(traced.out + traced.err);
    const Json& incident = traced.report.at("incidents").back();
    const Json& best = incident.at("findings").at(0);
    EXPECT_EQ(best.at("id").get<std::string>() + " " +
                  (best.at("symptom") ? "symptom" : best.at("confidence").get<std::string>()) + " " +
                  incident.at("blame").get<std::string>(),
              verdict);
    for (const std::string& pattern : patterns)
      EXPECT_TRUE(std::regex_search(best.dump(), std::regex(pattern))) << pattern << " in " << best.dump();
  }
};

struct OutsideCase {
  std::string name;
  std::string verdict;
  Words says;
};

void PrintTo(const OutsideCase& each, std::ostream* out) { *out << each.name; }  // NOLINT: GoogleTest's name

class EachOutsideCase : public Outside, public testing::WithParamInterface<OutsideCase> {};

TEST_P(EachOutsideCase, LeadsWithItsTrueCause) {
  expect_verdict(trace(isolated(outside_job(GetParam().name))), GetParam().verdict, GetParam().says);
}

const OutsideCase outside_cases[] = {
    {"folder_renamed", "file-moved observed job", {"had renamed /.*/staging", "to /.*/final, in commit_checkpoint"}},
    {"removed_by_a_command", "file-moved observed job", {"rm \\(pid .* had removed /.*/cache", "rm -r cache"}},
    {"removed_by_itself", "file-moved observed job", {"the process itself had removed"}},
    {"never_existed", "python-exception symptom unknown", {"cache/shard-8 failed with ENOENT"}},
    {"made_by_another", "file-exists likely job", {"had already made /.*/output"}},
    {"folder_made_too_late", "file-not-made-yet likely job", {"needed /.*/output before", "make_folder"}},
    {"still_being_written",
     "file-unfinished likely job",
     {"was still writing /.*/state.pkl", "write_slowly", "500 bytes"}},
    {"writer_was_killed", "file-unfinished likely job", {"died of SIGKILL while it was writing"}},
    {"written_wrongly", "python-exception symptom unknown", {"JSONDecodeError"}},
    {"archive_opened_before_a_fork", "shared-offset likely job", {"samples.zip", "read_samples"}},
    {"archive_is_damaged", "python-exception symptom unknown", {"BadGzipFile"}},
    {"disk_full_behind_a_library",
     "disk-full observed storage",
     {"/volume \\(tmpfs.* was full", "metrics.db.* ENOSPC"}},
    {"out_of_inodes", "disk-full observed storage", {"out of inodes"}},
    {"full_log_is_not_the_cause", "python-exception observed unknown", {"the loss is NaN"}},
    {"mounted_read_only", "read-only-mount likely job", {"/volume \\(tmpfs"}},
    {"port_held_by_a_sibling", "port-in-use observed job", {"held by .*, of the same job", "in listen \\(outside.py"}},
    {"server_ended_well", "peer-closed likely job", {"had ended with exit 0", "serve_once"}},
    {"server_on_another_address", "connect-failed likely job", {"connected to 127.0.0.1:.* listens on 127.0.1.1:"}},
    {"server_has_gone", "connect-failed likely job", {"the server on 127.0.0.1:.* had closed it"}},
    {"no_server", "connect-failed symptom unknown", {"nothing was listening on 127.0.0.1:9"}},
    {"connect_unanswered", "connect-failed symptom unknown", {"had no answer"}},
    {"forgotten_alarm", "killed observed job", {"armed with alarm, in set_deadline"}},
    {"alarm_handler_raises", "python-exception observed unknown", {"just handled a SIGALRM.*in set_deadline"}},
    {"own_bug", "python-exception observed job", {"\"advice\":\"\""}},
};

INSTANTIATE_TEST_SUITE_P(Python, EachOutsideCase, testing::ValuesIn(outside_cases),
                         [](const auto& each) { return each.param.name; });

TEST_F(Outside, ProcessThatSoughtFirstInASharedFileIsOnlyAPossibleCause) {
  const Traced traced = trace(isolated(outside_job("read_overtakes_a_seek")));
  EXPECT_THAT(traced.err, says("Also (possible): it shares one open copy of"));
}

// This one runs on the guest kernels too, which have fexit.
TEST_F(Outside, BothRoutesSeeAFailedCallAndAnAct) {
  for (const Words& flags : {Words{}, Words{"--without", "call-fexit"}}) {
    std::filesystem::remove_all("final");
    expect_verdict(trace(outside_job("folder_renamed"), flags), "file-moved observed job", {"commit_checkpoint"});
  }
}

TEST_F(Outside, NativeProgramThatGivesUpHasItsFailedCall) {
  const std::string script = "mkdir volume && mount -t tmpfs -o size=4k volume volume && exec cp /bin/sh volume";
  expect_verdict(trace(isolated(Words{"env", "RANK=0"} + shell(script + "/sh --reflink=never --sparse=always"))),
                 "disk-full likely storage", {"volume/sh failed with ENOSPC"});
}

TEST_F(Outside, HolderOfAPortIsNamedOnlyToItsOwnUser) {
  const Words serve{system_python, "-uc",
                    "import socket, sys; s = socket.create_server(('127.0.0.1', 0)); "
                    "open('port', 'w').write(str(s.getsockname()[1])); print('ready'); sys.stdin.read()"};
  for (const int uid : {0, 4242}) {
    std::filesystem::remove("port");
    const Subprocess holder(Words{"setpriv", "--reuid", std::to_string(uid)} + serve);
    holder.wait_for("ready");
    const Traced traced = trace(outside_job("port_held_outside") + Words{read_file("port").value()});
    const std::string name = "pid " + std::to_string(holder.pid());
    expect_verdict(traced, "port-in-use likely unknown", {uid == 0 ? name : "another user's process"});
    EXPECT_EQ(run({"zstdcat", "trace.tgpu"}).out.find("\"pid\":" + std::to_string(holder.pid())) != std::string::npos,
              uid == 0);
  }
}

TEST_F(Outside, OlderCopyOfALibraryIsNamedWithTheImportThatBroughtItIn) {
  const std::string job = tests_dir + "/libraries/two-versions";
  expect_verdict(trace({job, system_python, "old_first"}), "wrong-library observed job",
                 {"newer.so needs CODEC_2", "old/libcodec.so.1", "older.so", "load_tokenizer"});
  expect_verdict(trace({job, system_python, "absent"}), "python-exception symptom unknown",
                 {"cannot open shared object"});
}

TEST_F(Outside, SecretInAPathIsMasked) {
  const Traced traced = trace({system_python, "-c", "open('hf_' + 'aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0dEfG' + '/x')"});
  EXPECT_THAT(traced.incident().at("failed_calls").dump(), HasSubstr("***"));
  EXPECT_THAT(traced.incident().at("failed_calls").dump(), Not(HasSubstr("aB3dE6")));
}

// The job sends to a peer in another network namespace. `fault` is run in that one.
class CutNetwork : public Outside {
 protected:
  static Traced snapshot_after(const std::string& fault) {
    const Subprocess job(isolated({tests_dir + "/hangs/two-hosts", system_python, fault}));
    job.wait_for("stuck");
    return snapshot({"-p", read_file("sender.pid").value()});
  }
};

TEST_F(CutNetwork, LinkThatLostItsCarrierIsNamed) {
  expect_verdict(snapshot_after("ip link set wire down"), "network-fault likely network",
                 {"wire on .* has lost its link"});
}

TEST_F(CutNetwork, DataThatIsNeverAcknowledgedIsTold) {
  expect_verdict(snapshot_after("ip address flush dev wire"), "network-fault likely network",
                 {"to 10.77.0.2 is acknowledged"});
}

TEST_F(CutNetwork, PeerThatOnlyDoesNotAnswerIsNoFaultOfTheNetwork) {
  expect_verdict(snapshot_after("true"), "waits-for-peer likely unknown", {"10.77.0.2"});
}

}  // namespace
}  // namespace tracegpu::test
