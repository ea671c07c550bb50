"""The smallest MPI job that shows whether the ranks reach each other."""

import sys

if __name__ == "__main__":
    from mpi4py import MPI

    if MPI.COMM_WORLD.allreduce(1) != MPI.COMM_WORLD.size:
        sys.exit("MPI_Allreduce gave a wrong sum")
