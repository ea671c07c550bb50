"""Run on 3 ranks under mpiprof. mpi4py makes large-count calls, even to an MPI that has none."""

import numpy as np
import pytest

pytestmark = pytest.mark.mpi(min_size=3)


@pytest.fixture
def world():
    from mpi4py import MPI

    return MPI.COMM_WORLD


def test_objects_go_round_a_ring(world):
    request = world.isend({"from": world.rank}, dest=(world.rank + 1) % 3)
    assert world.recv() == {"from": (world.rank - 1) % 3}
    request.wait()


def test_gatherv_and_scatterv(world):
    mine = np.full(world.rank + 1, world.rank)
    everyone = np.zeros(6, int)
    at_root = [everyone, [1, 2, 3]] if world.rank == 1 else None
    world.Gatherv(mine, at_root, root=1)
    assert world.rank != 1 or list(everyone) == [0, 1, 1, 2, 2, 2]
    everyone += 10
    world.Scatterv(at_root, mine, root=1)
    assert list(mine) == [world.rank + 10] * (world.rank + 1)


def test_non_blocking_alltoallv(world):
    received = np.zeros(3 * (world.rank + 1), int)
    sent = np.full(6, world.rank)
    request = world.Ialltoallv([sent, [1, 2, 3]], [received, [world.rank + 1] * 3])
    request.Wait()
    assert list(received) == list(np.repeat([0, 1, 2], world.rank + 1))


def test_reduce_scatter(world):
    mine = np.zeros(world.rank + 1, int)
    world.Reduce_scatter(np.arange(6), mine, [1, 2, 3])
    assert list(mine) == [[0], [3, 6], [9, 12, 15]][world.rank]


def test_in_place_allgatherv(world):
    from mpi4py import MPI

    everyone = np.full(6, world.rank)
    world.Allgatherv(MPI.IN_PLACE, [everyone, [1, 2, 3]])
    assert list(everyone) == [0, 1, 1, 2, 2, 2]


def test_neighbours(world):
    ring = world.Create_cart([3], periods=[True])
    theirs = np.zeros(2, int)
    ring.Neighbor_alltoallv([np.full(2, ring.rank), [1, 1]], [theirs, [1, 1]])
    assert list(theirs) == [(ring.rank - 1) % 3, (ring.rank + 1) % 3]


def test_what_this_mpi_lacks_is_still_not_implemented(world):
    from mpi4py import MPI

    mine = np.zeros(0)
    if MPI.Get_version() >= (4, 0):
        assert world.Isendrecv(mine, (world.rank + 1) % 3, 0, mine, (world.rank - 1) % 3, 0).Wait()
    else:
        with pytest.raises(NotImplementedError):
            world.Isendrecv_replace(mine, 0)
