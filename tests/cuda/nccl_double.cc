// A double of libnccl, built on its header. Each collective launches one kernel on the driver's double, and moves
// nothing. The ranks never meet, so a job says where the real one would wait for ever: while NCCL_DOUBLE_HANGS is set,
// a kernel ends only at an abort, and ncclCommInitRank polls for ever, as the loop in
// NCCL's group.cc does.
#include <nccl.h>
#include <sys/random.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "job.h"

struct ncclComm {
  ncclComm_t* unfinished_split = nullptr;
  cudaStream_t stuck_stream = nullptr;
  CUfunction abort_kernel = nullptr;
};

namespace {

bool hangs() { return getenv("NCCL_DOUBLE_HANGS") != nullptr; }

ncclResult_t queue(ncclComm_t communicator, cudaStream_t stream) {
  static CUfunction ending = load_kernel("ncclDevKernel_Generic"), endless = load_kernel("ncclDevKernel_spin");
  if (communicator == nullptr) return ncclInvalidArgument;
  if (hangs()) *communicator = {.stuck_stream = stream, .abort_kernel = load_kernel("ncclDevKernel_abort")};
  return launch(hangs() ? endless : ending, stream) == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  return getrandom(id->internal, 24, 0) == 24 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* out, int, ncclUniqueId, int) {
  while (hangs()) usleep(1);
  *out = new ncclComm;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* out, int, ncclUniqueId, int, ncclConfig_t* config) {
  *out = new ncclComm;
  return config != nullptr && config->blocking == 0 ? ncclInProgress : ncclSuccess;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* out, int size, int, int, ncclUniqueId*, ncclConfig_t*) {
  *out = new ncclComm;
  return size > 0 ? ncclSuccess : ncclInvalidArgument;
}

// As in the real one, a split that does not block gives its handle only after the call has returned.
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int, ncclComm_t* out, ncclConfig_t* config) {
  *out = nullptr;
  if (color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
  if (config != nullptr && config->blocking == 0) {
    parent->unfinished_split = out;
  } else {
    *out = new ncclComm;
  }
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  if (ncclComm_t* out = std::exchange(communicator->unfinished_split, nullptr)) *out = new ncclComm;
  return *error = ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator->abort_kernel != nullptr) launch(communicator->abort_kernel, communicator->stuck_stream);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t c, cudaStream_t s) {
  return queue(c, s);
}

ncclResult_t ncclReduceScatter(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t c, cudaStream_t s) {
  return queue(c, s);
}

ncclResult_t ncclReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, int, ncclComm_t c, cudaStream_t s) {
  return queue(c, s);
}

ncclResult_t ncclAllGather(const void*, void*, size_t, ncclDataType_t, ncclComm_t c, cudaStream_t s) {
  return queue(c, s);
}

ncclResult_t ncclBroadcast(const void*, void*, size_t, ncclDataType_t, int, ncclComm_t c, cudaStream_t s) {
  return queue(c, s);
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t c, cudaStream_t s) {
  return ncclBroadcast(buffer, buffer, count, type, root, c, s);
}

ncclResult_t ncclSend(const void*, size_t, ncclDataType_t, int, ncclComm_t c, cudaStream_t s) { return queue(c, s); }

ncclResult_t ncclRecv(void*, size_t, ncclDataType_t, int, ncclComm_t c, cudaStream_t s) { return queue(c, s); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
