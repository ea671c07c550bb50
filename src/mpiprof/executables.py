"""What can be told about a program from the text inside its file."""

import contextlib
import mmap
import sys
from functools import cache
from typing import Any

_ELF = b"\x7fELF"
_MOST_NAME_BYTES = 2 << 20  # Exported names come early in a file, or last if patchelf moved them.
# Messages of MPICH and of Open MPI, which survive `strip`.
_INSIDE_MPI = (b"Invalid MPI_Op", b"help-mpi-api.txt")


@cache
def contains_mpi(path: str) -> bool:
    """Whether MPI is linked statically, where nothing can come between it and the program."""
    return mentions(path, _INSIDE_MPI)


def loads_cuda(path: str) -> bool:
    """nvcc links its runtime statically, and that opens the driver by name."""
    return mentions(path, (b"libcuda.so", b"libcudart.so"))


def mpi_symbols_in(library: str, names: tuple[str, ...]) -> set[str]:
    """Give those of the names that an MPI library exports. Others are not parsed, for speed."""
    if not mentions(library, (b"PMPI_Init\0",), _MOST_NAME_BYTES):
        return set()
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(Exception), open(library, "rb") as file:  # Of many kinds.
        symbols: Any = ELFFile(file).get_section_by_name(".dynsym")
        found = (symbol for name in names for symbol in symbols.get_symbol_by_name(name) or ())
        return {symbol.name for symbol in found if symbol["st_shndx"] != "SHN_UNDEF"}
    return set()


def is_elf(path: str) -> bool:
    return mentions(path, (_ELF,))


def mentions(path: str, signs: tuple[bytes, ...], within: int = sys.maxsize) -> bool:
    """Look that many bytes from each end."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            ends = [(0, within), (max(len(data) - within, within), len(data))]
            found = (data.find(sign, *end) >= 0 for end in ends for sign in signs)
            return data[: len(_ELF)] == _ELF and any(found)
    except (OSError, ValueError):  # The second for an empty file.
        return False
