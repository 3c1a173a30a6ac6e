// InfiniBand ports, on a made-up sysfs tree that has the names of Mellanox's driver.
#include "capture/outside/fabric.h"

#include <filesystem>
#include <fstream>

#include "diagnose/diagnose.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

class Fabric : public testing::Test {
 protected:
  Fabric() {
    for (const std::string number : {"0", "1"}) {
      put("infiniband_verbs/uverbs" + number + "/ibdev", "mlx5_" + number);
      put("infiniband/mlx5_" + number + "/ports/1/state", "4: ACTIVE");
      put("infiniband/mlx5_" + number + "/ports/1/counters/link_downed", "7");
      put("infiniband/mlx5_" + number + "/ports/1/hw_counters/local_ack_timeout_err", "0");
    }
    put("infiniband/mlx5_0/ports/2/state", "1: DOWN");
    job_.fork(1, 2);
    job_.add(2, 2, Executed{.program = {.rank = 0}});
    watch_.observe({job_.now(), Pid{2}, Tid{2}, Mapping{.path = "/dev/infiniband/uverbs0"}});
  }
  ~Fabric() override { std::filesystem::remove_all(root_); }

  void put(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  Incident failure(const std::string& text = "ncclRemoteError: remote process exited or there was a network error") {
    const ExceptionSeen seen{job_.now() + 2ms, Tid{2}, Occasion::uncaught, {{"DistBackendError", text}}};
    job_.add(2, 2, watch_.observe({job_.now(), Pid{2}, Tid{2}, seen}).value().what);
    job_.add(2, 2, seen);
    job_.end(2, 1 << 8);
    return diagnose(job_.timeline()).at(0);
  }

 private:
  const std::filesystem::path root_ = testing::TempDir() + "sysfs-" + std::to_string(getpid());
  FabricWatch watch_{root_};
  Scenario job_;
};

TEST_F(Fabric, PortThatWentDownIsTheCause) {
  put("infiniband/mlx5_0/ports/1/state", "1: DOWN");
  put("infiniband/mlx5_0/ports/1/counters/link_downed", "8");
  EXPECT_THAT(failure().findings.at(0).summary, HasSubstr("port 1 of mlx5_0 went down, and link_downed rose by 1"));
}

TEST_F(Fabric, LinkThatFlappedIsTheCause) {
  put("infiniband/mlx5_0/ports/1/counters/link_downed", "9");
  EXPECT_EQ(failure().findings.at(0).id, "network-fault");
}

TEST_F(Fabric, AnotherJobsAdapterAnUnusedPortAndADeadPeerAreNoFault) {
  put("infiniband/mlx5_1/ports/1/state", "1: DOWN");
  put("infiniband/mlx5_0/ports/1/hw_counters/local_ack_timeout_err", "6");
  const Incident incident = failure();
  EXPECT_NE(incident.findings.at(0).id, "network-fault");
  EXPECT_THAT(incident.circumstances, ElementsAre(HasSubstr("local_ack_timeout_err rose by 6")));
}

TEST_F(Fabric, FailureThatIsNotAboutTheNetworkIsNotLaidToIt) {
  put("infiniband/mlx5_0/ports/1/counters/link_downed", "9");
  EXPECT_EQ(failure("the loss is NaN").findings.at(0).id, "python-exception");
}

}  // namespace
}  // namespace tracegpu::test
