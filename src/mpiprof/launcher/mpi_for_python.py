"""Having mpi4py load one MPI library in particular."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path


def locate(libraries: list[str]) -> str | None:
    """Give the path of the first that exists, or that the loader finds by its bare name."""
    return next(filter(None, map(_locate, libraries)), None)


@contextlib.contextmanager
def variables_for(library: str) -> Iterator[dict[str, str]]:
    """Give the variables with which a new Python's mpi4py loads this library."""
    with tempfile.TemporaryDirectory(prefix="mpiprof-") as folder:
        # mpi4py's wheel asks for these names, and Debian and Cray have others.
        wanted = "libmpi.so.12" if ".so.12" in os.path.realpath(library) else "libmpi.so.40"
        os.symlink(library, link := os.path.join(folder, wanted))
        search = [folder, os.path.dirname(library), os.environ.get("LD_LIBRARY_PATH")]
        yield {"MPI4PY_LIBMPI": link, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search))}


def cause_in(printed: str) -> str:
    """Give the gist of what a failed mpi4py program printed."""
    lines = [line.strip() for line in printed.splitlines() if any(map(str.isalpha, line))]
    # Python's errors end with their cause, and MPI's begin with it.
    return " ".join(lines[-1:] if "Traceback" in printed else lines[:3])[:300]


def _locate(library: str) -> str | None:
    if os.sep in library:
        return library if os.path.exists(library) else None
    try:
        ctypes.CDLL(library)
    except OSError:
        return None
    stem = re.escape(library.partition(".")[0])
    return next(
        iter(re.findall(rf"(?m) (/.*/{stem}\.so[.\d]*)$", Path("/proc/self/maps").read_text())),
        None,
    )
