// An MPI job in which the rank given as the argument has five times the work of each other rank. All meet after each step.
//
// compiler: mpicc
// needs: command -v mpicc && command -v mpirun

#include <mpi.h>
#include <stdlib.h>

enum { STEPS = 20, PASSES = 1000000 };

__attribute__((noipa)) double relax(long passes) {
    double value = 1;
    for (long pass = 0; pass < passes; pass++) value = 1 / (value + 1);
    return value;
}

int main(int count, char **arguments) {
    int rank;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < STEPS; step++) {
        double own = relax(count > 1 && rank == atoi(arguments[1]) ? 5 * PASSES : PASSES), sum;
        MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
