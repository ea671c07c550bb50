"""The program to profile: where it is, and what it links."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from mpiprof.errors import UsageError

_LAUNCHERS = re.compile(r"(srun|mpiexec|mpirun|orterun|prterun|aprun|jsrun)(\.\w+)?")
_LINKED = re.compile(r"^\s*(\S+) => (/.*?) \(0x", re.MULTILINE)


class MpiFamily(Enum):
    OPEN_MPI = "Open MPI"
    MPICH = "MPICH"


_MPI_LIBRARIES = {
    MpiFamily.OPEN_MPI: re.compile(r"libmpi\.so\.(20|40|80)"),
    MpiFamily.MPICH: re.compile(r"libmpi(ch|_[a-z]+_\d+|_cray|_intel|_nvidia)?\.so\.12"),
}


@dataclass(frozen=True)
class Program:
    command: list[str]
    path: Path
    libraries: dict[str, Path]

    @property
    def mpi(self) -> tuple[MpiFamily, Path] | None:
        for family, pattern in _MPI_LIBRARIES.items():
            for name, path in self.libraries.items():
                if pattern.fullmatch(name):
                    return family, path
        return None

    @property
    def links_cuda(self) -> bool:
        return any(name.startswith(("libcuda.so", "libcudart.so")) for name in self.libraries)


def find_program(command: list[str]) -> Program:
    if not command:
        raise UsageError("No program was given: name it last, as in `mpiprof run -np 4 -- ./app`.")
    name, *arguments = command
    if _LAUNCHERS.fullmatch(Path(name).name):
        raise UsageError(
            f"{name} is a launcher: give it and its flags as --launcher '{name} ...', "
            "and the program after --."
        )
    found = shutil.which(name)
    # Like mpiexec and srun, fall back on the working directory.
    if not found and (found := shutil.which(name, path=os.curdir)):
        name = found
    if not found:
        raise UsageError(_why_not(name))
    return Program([name, *arguments], Path(found).absolute(), _libraries(found))


def _why_not(name: str) -> str:
    if os.path.isdir(name):
        return f"{name} is a directory: name the program to run."
    if os.path.exists(name):
        return f"{name} is not executable: run `chmod +x` on it, or put its interpreter in front."
    if os.sep in name:
        return f"The program {name} does not exist: check its path."
    return f"There is no program {name!r} on PATH or in this directory: check its name."


def _libraries(program: str) -> dict[str, Path]:
    """Give nothing for a script, a static program, or a machine with no ldd."""
    if not shutil.which("ldd"):
        return {}
    listing = subprocess.run(
        ["ldd", os.path.abspath(program)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return {name: Path(path) for name, path in _LINKED.findall(os.fsdecode(listing.stdout))}
