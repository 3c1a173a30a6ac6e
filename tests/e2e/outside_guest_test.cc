// Outside causes that need NFS, a disk or an RDMA device, and so run only in a guest.
#include "hang_harness.h"

namespace tracegpu::test {
namespace {

class Devices : public HangTest {
 protected:
  static void require(const std::string& script) {
    const Outcome outcome = run(shell("PATH=$PATH:/usr/sbin:/sbin; set -e; " + script));
    if (outcome.status != 0) throw std::runtime_error(script + ": " + outcome.out + outcome.err);
  }
  static Words python(const std::string& code) { return {system_python, "-uc", "import os, sys, time\n" + code}; }
  static Json best_of(const Traced& traced) { return traced.incident().at("findings").at(0); }
};

// Each host has its own mount of one export at one path, with caches of its own.
TEST_F(Devices, RenameOnAnotherHostIsFoundThroughNfs) {
  require("cp -rsf " CACHE_DIR R"(/guest/nfs/. /; touch /etc/exports /var/lib/nfs/etab; modprobe -a nfsd nfsv4
      mkdir export shared; mount -t tmpfs none export; mkdir export/staging
      mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
      exportfs -o fsid=0,rw,no_root_squash,no_subtree_check 127.0.0.1:$PWD/export
      rpc.mountd -N 3 --no-udp >/dev/null 2>&1; rpc.nfsd -N 3 -H 127.0.0.1 -G 10 -L 10 2)");
  const auto on_host = [](const std::string& rank, const std::string& code) {
    const std::string script = R"(hostname node$0; mount -t nfs4 -o nosharecache 127.0.0.1:/ shared; exec "$@")";
    return run(Words{"unshare", "-mu", "sh", "-c", script, rank, trace_gpu, "-o", rank + ".tgpu", "--", "env",
                     "RANK=" + rank, "WORLD_SIZE=2", "SLURM_JOB_ID=7"} +
               python(code + "\ntime.sleep(2)"));
  };
  EXPECT_EQ(on_host("1", "os.rename('shared/staging', 'shared/final')").status, 0);
  EXPECT_EQ(on_host("0", "open('shared/staging/state.pt', 'w')").status, 1);
  EXPECT_THAT(run({trace_gpu, "report", "0.tgpu"}).out, Not(HasSubstr("file-moved")));
  EXPECT_THAT(run({trace_gpu, "report", "0.tgpu", "1.tgpu"}).out, says("Cause (likely): rank 1 on node1 had renamed"));
  require("exportfs -ua; rpc.nfsd 0; umount -l export");
}

TEST_F(Devices, DiskThatFillsBehindAMappingAndThenFailsIsNamed) {
  require(
      R"(modprobe -a loop ext4 crc32c_generic; truncate -s 4M disk; mkfs.ext4 -q -b 4096 -O ^has_journal disk; mkdir scratch
      mount -o loop,errors=remount-ro disk scratch)");
  const Traced full =
      trace(python("import mmap\nf = open('scratch/tokens', 'w+b')\nf.truncate(8 << 20)\nmmap.mmap(f.fileno(), "
                   "0).write(bytes(8 << 20))"));
  EXPECT_EQ(best_of(full).at("id"), "filesystem-full") << full.err;

  require("rm scratch/tokens; echo test >/sys/fs/ext4/loop0/trigger_fs_error");
  const Traced failed = trace(python("import atexit\natexit.register(time.sleep, 5)\nopen('scratch/model.pt', 'w')"));
  // Linux 6.12 shuts the filesystem down and gives EIO, where other kernels remount it read-only.
  EXPECT_THAT(best_of(failed).at("summary").get<std::string>(), HasSubstr("(ext4 from /dev/loop0) is failing"));
  EXPECT_EQ(failed.incident().at("action"), "retry-elsewhere");
  require("umount -l scratch");
}

TEST_F(Devices, RocePortThatGoesDownIsTheCause) {
  require(R"(modprobe -a crc32_generic veth rdma_rxe ib_uverbs; ip link add v0 type veth peer name v1
      ip address add 10.78.0.1/24 dev v0; ip link set v0 up; ip link set v1 up; rdma link add rxe0 type rxe netdev v0)");
  const auto tracer = launch(python(R"(
import ctypes
verbs = ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
device = ctypes.c_void_p(verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])))
verbs.ibv_create_cq(device, 16, None, None, 0)
print("ready")
sys.stdin.readline()
raise RuntimeError("NCCL error: remote process exited or there was a network error"))"),
                             {"-v"});
  tracer->wait_for("ready");
  require(
      "sleep 5; ip link set v1 down; until grep -q DOWN /sys/class/infiniband/rxe0/ports/1/state; do sleep 1; done");
  tracer->type("\n");
  const Traced traced = finish(*tracer);
  EXPECT_THAT(best_of(traced).at("summary").get<std::string>(), HasSubstr("port 1 of rxe0 went down"));
  EXPECT_EQ(traced.incident().at("blame"), "network");
  require("rdma link delete rxe0; ip link delete v0");
}

}  // namespace
}  // namespace tracegpu::test
