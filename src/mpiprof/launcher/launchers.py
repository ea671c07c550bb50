"""Choosing the launcher. Another MPI's would start separate one-rank jobs, with no error."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator

from mpiprof.errors import UsageError
from mpiprof.launcher.program import MpiFamily, Program

_NAMES = ("mpiexec", "mpirun", "mpiexec.openmpi", "mpiexec.mpich", "mpiexec.hydra")
_SIGNS_IN_VERSION = {
    MpiFamily.OPEN_MPI: (b"Open MPI", b"OpenRTE"),
    MpiFamily.MPICH: (b"HYDRA", b"Intel(R) MPI"),
}


def launcher_command(given: str | None, ranks: int | None, program: Program) -> list[str]:
    """Give the words ahead of the program: none, if no launcher and no ranks were asked for."""
    count = [] if ranks is None else ["-n", str(ranks)]
    if given is not None:
        return [*_parse(given), *count]
    return [_detect(program), *count] if count else []


def _parse(given: str) -> list[str]:
    try:
        words = shlex.split(given)
    except ValueError as error:
        raise UsageError(
            f"--launcher cannot be split into words ({error}): check its quotes."
        ) from None
    if not words:
        raise UsageError("--launcher is empty: give a command such as 'mpiexec', or leave it out.")
    if not shutil.which(words[0]):
        raise UsageError(
            f"The launcher {words[0]} was not found: load its MPI, or give its full path."
        )
    return words


def _detect(program: Program) -> str:
    candidates = list(dict.fromkeys(_candidates(program)))
    if not candidates:
        raise UsageError(
            "No launcher was found: put your MPI's mpiexec on PATH, or name one with --launcher."
        )
    if program.mpi is None:
        return candidates[0]
    family, library = program.mpi
    for candidate in candidates:
        if _family_of(candidate) in (family, None):
            return candidate
    raise UsageError(
        f"No launcher was found for {family.value}, whose {library} the program links: "
        "put its mpiexec on PATH, or name one with --launcher."
    )


def _candidates(program: Program) -> Iterator[str]:
    # A Python environment may hold an MPI of its own, which mpi4py then prefers to the system's.
    in_environment = (program.path.parent.parent / "pyvenv.cfg").exists()
    folders = [str(program.path.parent)] if in_environment else []
    folders += os.get_exec_path()
    if program.mpi:
        folders.append(str(program.mpi[1].parent.parent / "bin"))
    for folder in folders:
        yield from filter(None, (shutil.which(name, path=folder or os.curdir) for name in _NAMES))


def _family_of(launcher: str) -> MpiFamily | None:
    try:
        version = subprocess.run(
            [launcher, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    for family, signs in _SIGNS_IN_VERSION.items():
        if any(sign in version.stdout + version.stderr for sign in signs):
            return family
    return None
