"""What this machine has: a test that lacks something is skipped, and names the package."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
PROJECT = TESTS.parent
WORKLOADS = TESTS / "workloads"
MPIPROF = str(Path(sys.executable).with_name("mpiprof"))
NVIDIA = Path(str(distribution("nvidia-cuda-cupti").locate_file("nvidia/cu13")))


def require(program, package):
    found = shutil.which(program)
    if not found:
        pytest.skip(f"needs {program}: install {package}")
    return found


def require_gpu():
    if not os.path.exists("/dev/nvidiactl"):
        pytest.skip("needs an NVIDIA GPU")


def require_namespaces():
    """Give the words that run a command with mounts of its own."""
    private = (require("unshare", "util-linux"), "--map-root-user", "--mount")
    if subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    return private


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@dataclass(frozen=True)
class Mpi:
    name: str
    packages: str
    sign_in_version: str
    wheel_library: str  # The name under which mpi4py's wheel asks for it.

    def tool(self, name):
        """Debian keeps both MPIs side by side, with a suffix. Elsewhere the plain name may do."""
        if not shutil.which(f"{name}.{self.name}") and self.sign_in_version in _default_version():
            return require(name, self.packages)
        return require(f"{name}.{self.name}", self.packages)

    @property
    def launch(self):
        return ["--launcher", self.tool("mpiexec")]


@cache
def _default_version():
    return output_of("mpiexec", "--version") if shutil.which("mpiexec") else ""


OPEN_MPI = Mpi("openmpi", "openmpi-bin and libopenmpi-dev", "Open", "libmpi.so.40")
MPICH = Mpi("mpich", "mpich and libmpich-dev", "HYDRA", "libmpi.so.12")


def any_launcher():
    return require("mpiexec", "openmpi-bin or mpich")
