#include "agent/jobs/jobs.h"

#include "scenario.h"
#include "timeline/labels.h"

namespace tracegpu::test {
namespace {

using testing::SizeIs;

const std::string id(64, 'a');

void exec(Scenario& host, int pid, Program program) {
  host.add(pid, pid, MemoryCleared{});
  host.map(pid, range(0x1000, 0x2000), "r-xp");
  host.add(pid, pid, Executed{"program", std::move(program)});
}

void start(Scenario& host, int parent, int pid, Program program) {
  host.fork(parent, pid);
  exec(host, pid, std::move(program));
}

std::vector<DueJob> due_jobs(const Scenario& host, std::size_t window = 1 << 20) {
  static JobLedger ledger;
  Jobs jobs(window, Kills::jobs, ledger);
  std::vector<DueJob> due;
  for (const Event& event : host.events()) {
    jobs.take({event}, {});
    for (DueJob& job : jobs.take_due(event.time, &event == &host.events().back())) due.push_back(std::move(job));
  }
  return due;
}

Timeline replay(const DueJob& job) {
  Timeline timeline;
  job.history.for_each_from(0, [&](const Event& event) { timeline.apply(event); });
  for (const Event& event : job.host_events) timeline.apply(event);
  return timeline;
}

std::vector<int> pids_in(const DueJob& job) {
  std::vector<int> pids;
  const Timeline timeline = replay(job);
  for (const auto& [key, process] : timeline.processes()) pids.push_back(number(key.pid));
  return pids;
}

TEST(Labels, ComeFromEitherDriversCgroupNames) {
  const auto labels = [](const std::string& cgroup) {
    const Labels found = labels_of({.slurm_job = "9", .cgroup = cgroup});
    return std::vector{found.container, found.pod_uid, found.slurm_job};
  };
  const std::string uid = "01234567-89ab-cdef-0123-456789abcdef";
  EXPECT_THAT(labels("/kubepods/burstable/pod" + uid + "/" + id), ElementsAre(id, uid, "9"));
  EXPECT_THAT(labels("/../kubepods-besteffort-pod01234567_89ab_cdef_0123_456789abcdef.slice/crio-" + id + ".scope"),
              ElementsAre(id, uid, "9"));
  EXPECT_THAT(labels("/system.slice/docker-" + id + ".scope"), ElementsAre(id, "", "9"));
  EXPECT_THAT(labels("/machine.slice/libpod-conmon-" + id + ".scope"), ElementsAre("", "", "9"));
  EXPECT_THAT(labels("/system.slice/slurmstepd.scope/job_12/step_0"), ElementsAre("", "", "12"));
  const std::string by_sluid = "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/slurm";
  EXPECT_THAT(labels(by_sluid), ElementsAre("", "", "9"));
  EXPECT_EQ(labels_of({.cgroup = by_sluid}).slurm_job, "sEKNKTV3WPV500");
  EXPECT_THAT(labels("/podman/job_12"), ElementsAre("", "", "9"));
}

TEST(Jobs, CommandsOfOneInteractiveShellAreSeparateAndAScriptsAreOne) {
  Scenario host;
  start(host, 1, 2, {.path = "/bin/bash", .arguments = {"-bash"}, .uid = 5});
  start(host, 2, 3, {.path = "/bin/editor", .uid = 5});
  start(host, 2, 4, {.path = "/bin/bash", .arguments = {"bash", "train.sh"}, .uid = 5});
  start(host, 4, 5, {.path = "/bin/python", .uid = 5});
  host.segfault(5);
  const auto due = due_jobs(host);
  ASSERT_THAT(due, SizeIs(1));
  EXPECT_EQ(due[0].owner, 5U);
  EXPECT_THAT(pids_in(due[0]), ElementsAre(4, 5));
  EXPECT_NE(replay(due[0]).process(Pid{4}, host.now())->memory.mapping_at(Address{0x1000}, host.now()), nullptr);
}

TEST(Jobs, TasksOfOneSlurmJobAreOneForEachOwner) {
  Scenario host;
  start(host, 1, 2, {.uid = 0, .cgroup = "/slurm/job_7/step_0/slurm"});
  start(host, 2, 3, {.uid = 5, .cgroup = "/slurm/job_7/step_0/task_0"});
  start(host, 2, 4, {.uid = 5, .cgroup = "/slurm/job_7/step_0/task_1"});
  start(host, 2, 5, {.uid = 5, .cgroup = "/slurm/job_8/step_0/task_0"});
  host.segfault(4);
  const auto due = due_jobs(host);
  ASSERT_THAT(due, SizeIs(1));
  EXPECT_THAT(pids_in(due[0]), ElementsAre(3, 4));
}

TEST(Jobs, ProcessWhoseExecWasLostIsRoots) {
  Scenario host;
  start(host, 1, 2, {.uid = 5});
  host.fork(2, 3);
  host.add(3, 3, MemoryCleared{});
  host.segfault(3);
  const auto due = due_jobs(host);
  ASSERT_THAT(due, SizeIs(1));
  EXPECT_EQ(due[0].owner, 0U);
  EXPECT_THAT(find_incidents(replay(due[0])), SizeIs(1));
}

TEST(Jobs, NoisyNeighbourPushesOutNothingAndEarlierLossesAreNotInherited) {
  Scenario host;
  host.add(0, 0, Lost{"event-ring", 10});
  start(host, 1, 2, {.uid = 5});
  start(host, 1, 3, {.uid = 6});
  host.fork(2, 4);
  host.end(4, 0);
  for (int i = 0; i < 2000; i++) host.map(3, range(0x1000, 0x2000));
  host.add(0, 0, Lost{"event-ring", 13});
  host.segfault(2);
  host.segfault(3);
  const auto due = due_jobs(host, 64 << 10);
  ASSERT_THAT(due, SizeIs(2));
  EXPECT_THAT(pids_in(due[0]), ElementsAre(2, 4));
  EXPECT_EQ(replay(due[0]).window_start(), std::nullopt);
  EXPECT_EQ(replay(due[0]).lost_events(), 3U);
  EXPECT_NE(replay(due[1]).window_start(), std::nullopt);
  EXPECT_THAT(find_incidents(replay(due[1])), SizeIs(1));
}

}  // namespace
}  // namespace tracegpu::test
