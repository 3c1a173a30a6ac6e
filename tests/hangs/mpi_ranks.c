// mpi_ranks CASE: ranks of MPI that wait in one way. Each prints "stuck" just before it does.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

static __attribute__((noinline)) void average_loss(int* value) {
  MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static __attribute__((noinline)) void exchange(int* value, int peer, int receives_first) {
  if (!receives_first) MPI_Send(value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
  MPI_Recv(value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  ++*value;
  if (receives_first) MPI_Send(value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
}

static __attribute__((noinline)) void solve_tiles(double seconds) {
  for (const clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC); clock() < end;) continue;
}

int main(int argc, char** argv) {
  int rank = 0;
  int value = 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  printf("stuck %d\n", rank);
  fflush(stdout);
  if (strcmp(argv[1], "extra_collective") == 0) {
    if (rank == 1) average_loss(&value);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (strcmp(argv[1], "both_receive") == 0) exchange(&value, 1 - rank, 1);
  while (strcmp(argv[1], "ping_pong") == 0) exchange(&value, 1 - rank, rank);
  while (strcmp(argv[1], "uneven") == 0) {
    solve_tiles(rank == 1 ? 0.04 : 0.004);
    average_loss(&value);
  }
  return MPI_Finalize();
}
