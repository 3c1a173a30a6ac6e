// To the CPU, CUDA device memory is a PROT_NONE reservation. An MPI that does
// not recognise such a pointer copies into it with memcpy.
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>

static float* device_alloc(void) {
  char* arena = mmap(NULL, 1ul << 32, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return (float*)(arena + (2 << 20));
}

int main(int argc, char** argv) {
  int rank;
  float host[256] = {1};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Bcast(rank == 0 ? host : device_alloc(), 256, MPI_FLOAT, 0, MPI_COMM_WORLD);
  printf("rank %d: broadcast done\n", rank);
  MPI_Barrier(MPI_COMM_WORLD);  // rank 0 waits here until mpirun kills it
  MPI_Finalize();
}
