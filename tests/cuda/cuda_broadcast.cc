// Rank 1 receives a broadcast into memory of device 1 while device 0 is current. An MPI that does not know the pointer
// for a device's copies into it with memcpy.
#include <mpi.h>

#include "job.h"

int main(int argc, char** argv) {
  float host[256] = {1};
  int devices = 0, rank = 0;
  CUdeviceptr memory = 0;
  check(cuInit(0));
  check(cuDeviceGetCount(&devices));
  use_device(devices > 1 ? 1 : 0);
  check(cuMemAlloc(&memory, sizeof(host)));
  use_device(0);

  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Bcast(rank == 0 ? host : reinterpret_cast<float*>(memory), 256, MPI_FLOAT, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
