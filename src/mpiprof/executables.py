"""What can be told about a program from the text inside its file."""

import mmap
from functools import cache

_ELF = b"\x7fELF"
# Messages of MPICH and of Open MPI, which survive `strip`.
_INSIDE_MPI = (b"Invalid MPI_Op", b"help-mpi-api.txt")


@cache
def contains_mpi(path: str) -> bool:
    """Whether MPI is linked statically, where nothing can come between it and the program."""
    return _mentions(path, _INSIDE_MPI)


def loads_cuda(path: str) -> bool:
    """nvcc links its runtime statically, and that opens the driver by name."""
    return _mentions(path, (b"libcuda.so", b"libcudart.so"))


def is_elf(path: str) -> bool:
    return _mentions(path, (_ELF,))


def _mentions(path: str, signs: tuple[bytes, ...]) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data[: len(_ELF)] == _ELF and any(data.find(sign) >= 0 for sign in signs)
    except (OSError, ValueError):  # The second for an empty file.
        return False
