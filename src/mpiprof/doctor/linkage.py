"""What the program's file says."""

import stat
from collections.abc import Iterator

from mpiprof.doctor.check import Check
from mpiprof.launcher.program import Program


def check_linkage(program: Program, real: Program) -> Iterator[Check]:
    """`real` is the program behind any wrapper."""
    name = (
        real.command[0] if real is program else f"{real.command[0]}, behind {program.command[0]},"
    )
    if missing := real.libraries_not_found or program.libraries_not_found:
        # The driver is often on the compute nodes alone, and a wrapper may set the path.
        certain = real is program and set(missing) != {"libcuda.so.1"}
        yield Check(
            "program",
            "problem" if certain else "note",
            f"{name} needs {', '.join(missing)}, which cannot be found here.",
            "Load the modules that it was built with, or set LD_LIBRARY_PATH.",
        )
    elif real.path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
        message = f"{name} is setuid or setgid, so the loader will ignore mpiprof's library."
        yield Check("program", "problem", message, "Run a copy that has neither bit.")
    elif real.mpi:
        family, library = real.mpi
        yield Check("program", "ok", f"{name} links {family.value} dynamically ({library}).")
    elif real.contains_mpi:
        yield Check(
            "program",
            "problem",
            f"{name} has MPI linked statically, so its calls cannot be recorded.",
            "Link it with MPI's shared library: drop -static, or set CRAYPE_LINK_TYPE=dynamic.",
        )
    else:
        yield Check(
            "program",
            "note",
            f"{name} links no MPI that can be seen; one that it loads later is recorded.",
        )
