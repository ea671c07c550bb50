"""Steady heat flow through a square plate, by conjugate gradients on strips of rows.

    mpiprof run -np 4 -- python examples/heat.py [POINTS_A_SIDE]

Each iteration swaps one row with each neighbour and sums two numbers over all ranks.
"""

import sys

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

Field = NDArray[np.float64]
TOLERANCE = 1e-8

world = MPI.COMM_WORLD
above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
below = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL


def laplacian(field: Field) -> Field:
    """The five-point stencil, with the plate's edges held at zero."""
    padded = np.pad(field, 1)
    world.Sendrecv(padded[1], above, recvbuf=padded[-1], source=below)
    world.Sendrecv(padded[-2], below, recvbuf=padded[0], source=above)
    return 4 * field - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


def dot(left: Field, right: Field) -> float:
    total = np.array([np.sum(left * right)])
    world.Allreduce(MPI.IN_PLACE, total)
    return float(total[0])


def solve(heating: Field) -> tuple[Field, int]:
    temperature = np.zeros_like(heating)
    residual = heating.copy()
    direction = heating.copy()
    size = first_size = dot(residual, residual)
    iterations = 0
    while size > TOLERANCE**2 * first_size:
        bent = laplacian(direction)
        step = size / dot(direction, bent)
        temperature += step * direction
        residual -= step * bent
        size, last_size = dot(residual, residual), size
        direction = residual + size / last_size * direction
        iterations += 1
    return temperature, iterations


def main() -> None:
    points = int(sys.argv[1]) if len(sys.argv) > 1 else 127
    rows = len(np.array_split(np.arange(points), world.size)[world.rank])
    temperature, iterations = solve(np.full((rows, points), 1 / (points + 1) ** 2))
    hottest = world.reduce(temperature.max(), op=MPI.MAX)
    if world.rank == 0:
        print(f"{points} x {points} points, {iterations} iterations")
        print(f"hottest point {hottest:.5f} (exactly 0.07367 on a plate without a grid)")


if __name__ == "__main__":
    main()
